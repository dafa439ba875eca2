package summary

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

// This file works on syntax, since a variable that is only written is gone from the SSA form.

// An access is one use of a value receiver, or of a part of it.
type access struct {
	expr     ast.Expr
	path     string
	loop     ast.Node // the outermost loop around it
	anyTime  bool     // it is in a function literal
	writes   bool
	handedOn bool     // the whole copy goes elsewhere, or an address in it does
	self     ast.Node // the statement that writes
}

func (b *builder) copyWrites(decl *ast.FuncDecl) (lost []CopyWrite) {
	if decl.Recv == nil || decl.Body == nil || len(decl.Recv.List[0].Names) == 0 {
		return nil
	}
	receiver := b.pass.TypesInfo.Defs[decl.Recv.List[0].Names[0]]
	if receiver == nil || pointee(receiver.Type()) != nil {
		return nil
	}
	var accesses []access
	ast.PreorderStack(decl.Body, nil, func(node ast.Node, stack []ast.Node) bool {
		if name, ok := node.(*ast.Ident); ok && b.pass.TypesInfo.Uses[name] == receiver {
			accesses = append(accesses, b.accessAt(name, stack))
		}
		return true
	})
	for _, w := range accesses {
		if !w.writes {
			continue
		}
		handedOn := slices.ContainsFunc(accesses, func(a access) bool { return a.handedOn && a.follows(w) })
		read := slices.ContainsFunc(accesses, func(a access) bool {
			return !a.writes && a.follows(w) && (within(a.path, w.path) || within(w.path, a.path))
		})
		if !handedOn {
			lost = append(lost, CopyWrite{b.site(w.expr.Pos()), types.ExprString(w.expr), read})
		}
	}
	return lost
}

func (a access) follows(w access) bool {
	if w.self.Pos() <= a.expr.Pos() && a.expr.End() <= w.self.End() {
		return false
	}
	return a.expr.Pos() > w.expr.Pos() || a.anyTime || w.anyTime || a.loop != nil && a.loop == w.loop
}

// accessAt classifies a use of the receiver, given the nodes around it.
func (b *builder) accessAt(name *ast.Ident, stack []ast.Node) access {
	a := access{expr: name}
	for _, node := range slices.Backward(stack) {
		switch node.(type) {
		case *ast.ForStmt, *ast.RangeStmt:
			a.loop = node
		case *ast.FuncLit:
			a.anyTime = true
		}
	}
	for {
		step, ok := b.stepInto(a.expr, stack[len(stack)-1])
		if !ok {
			break
		}
		a.expr = stack[len(stack)-1].(ast.Expr)
		a.path += step
		stack = stack[:len(stack)-1]
	}
	a.self = stack[len(stack)-1]
	switch parent := a.self.(type) {
	case *ast.IncDecStmt:
		a.writes = true
	case *ast.AssignStmt:
		a.writes = slices.Contains(parent.Lhs, a.expr)
		a.handedOn = !a.writes && a.path == ""
	case *ast.RangeStmt:
		a.writes = parent.X != a.expr
	case *ast.UnaryExpr:
		// A slice or a map that is filled may be filled in place, where the chare sees it.
		a.writes = parent.Op == token.AND && !borrowable.isIn(b.pass.TypesInfo.TypeOf(a.expr)) &&
			!is[*types.Map](b.pass.TypesInfo.TypeOf(a.expr)) && b.isFilled(parent, stack[len(stack)-2])
		a.handedOn = parent.Op == token.AND && !a.writes
	case *ast.SliceExpr:
		a.writes = is[*types.Array](b.pass.TypesInfo.TypeOf(a.expr)) && b.isFilled(parent, stack[len(stack)-2])
	case *ast.SelectorExpr:
		_, forEffect := stack[max(len(stack)-3, 0)].(*ast.ExprStmt)
		a.writes = forEffect && b.writesReceiver(a.expr, parent)
	case *ast.CallExpr:
		callee := typeutil.Callee(b.pass.TypesInfo, parent)
		a.handedOn = a.path == "" && (callee == nil || callee.Pkg() != nil && !slices.Contains(printers, callee.Pkg().Path()))
	case *ast.ReturnStmt, *ast.CompositeLit, *ast.KeyValueExpr, *ast.SendStmt, *ast.ValueSpec:
		a.handedOn = a.path == ""
	}
	return a
}

// isFilled reports whether an expression is the argument that a filler writes through.
func (b *builder) isFilled(arg ast.Expr, parent ast.Node) bool {
	called, ok := parent.(*ast.CallExpr)
	if !ok {
		return false
	}
	name, at := "", slices.Index(called.Args, arg)
	switch callee := typeutil.Callee(b.pass.TypesInfo, called).(type) {
	case *types.Builtin:
		name = callee.Name()
	case *types.Func:
		name = apiName(objectKey(callee))
		if callee.Signature().Recv() != nil {
			at++
		}
	}
	i, ok := fillers[name]
	return ok && i == at
}

// stepInto returns the step from e to its parent, if that is a part of e's own memory.
func (b *builder) stepInto(e ast.Expr, parent ast.Node) (string, bool) {
	info := b.pass.TypesInfo
	switch parent := parent.(type) {
	case *ast.ParenExpr:
		return "", true
	case *ast.IndexExpr:
		return "[]", parent.X == e && is[*types.Array](info.TypeOf(e))
	case *ast.SelectorExpr:
		s := info.Selections[parent]
		return "." + parent.Sel.Name, s != nil && s.Kind() == types.FieldVal && !s.Indirect()
	}
	return "", false
}

// writesReceiver reports whether a selector is a method that is given e's address, and writes there.
func (b *builder) writesReceiver(e ast.Expr, selector *ast.SelectorExpr) bool {
	s := b.pass.TypesInfo.Selections[selector]
	if s == nil || s.Kind() != types.MethodVal || s.Indirect() || is[*types.Pointer](b.pass.TypesInfo.TypeOf(e)) {
		return false
	}
	method := b.lookup(objectKey(s.Obj().(*types.Func)))
	return method != nil && len(method.Params) > 0 && method.Params[0].WritesTarget
}
