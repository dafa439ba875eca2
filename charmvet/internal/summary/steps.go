package summary

import (
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// findSteps notes what f calls, waits for, blocks on and writes.
func (u *unit) findSteps(f *ssa.Function, held map[ssa.Instruction][]string) {
	out := u.summaryOf(f)
	for _, block := range f.Blocks {
		needs, possible := u.conditions(block)
		if !possible {
			continue
		}
		for _, instr := range block.Instrs {
			for _, step := range slices.Concat(u.stepsOf(instr), u.writesOf(instr, held[instr] != nil)) {
				step.Site, step.Held, step.Needs = u.siteOf(instr), held[instr], needs
				out.Steps = append(out.Steps, step)
			}
		}
	}
	slices.SortStableFunc(out.Steps, func(a, b Step) int { return int(a.Site.pos - b.Site.pos) })
}

// conditions returns the values that boolean parameters must have for a block to run, and false if
// a constant keeps it from running.
func (u *unit) conditions(block *ssa.BasicBlock) (map[string]bool, bool) {
	needs := map[string]bool{}
	for ; block != nil; block = block.Idom() {
		if len(block.Preds) != 1 {
			continue
		}
		from := block.Preds[0]
		branch, ok := from.Instrs[len(from.Instrs)-1].(*ssa.If)
		if !ok {
			continue
		}
		taken := from.Succs[0] == block
		if flag, ok := flagOf(branch.Cond); ok && flag != taken {
			return nil, false
		}
		if p, ok := u.settled(branch.Cond).(*ssa.Parameter); ok {
			needs[cellOf(p)] = taken
		}
	}
	return needs, true
}

func flagOf(v ssa.Value) (flag, ok bool) {
	c, ok := v.(*ssa.Const)
	if !ok || c.Value == nil || c.Value.Kind() != constant.Bool {
		return false, false
	}
	return constant.BoolVal(c.Value), true
}

func isZero(v ssa.Value) bool {
	c, ok := v.(*ssa.Const)
	return ok && c.Value != nil && c.Value.Kind() == constant.Int && constant.Sign(c.Value) == 0
}

func (u *unit) stepsOf(instr ssa.Instruction) []Step {
	switch instr := instr.(type) {
	case *ssa.Send:
		// Whoever makes a channel with a buffer has counted what goes into it.
		if made, ok := u.settled(instr.Chan).(*ssa.MakeChan); !ok || isZero(made.Size) {
			return []Step{{Kind: Block, What: "a send on a Go channel"}}
		}
	case *ssa.UnOp:
		if instr.Op == token.ARROW {
			return []Step{{Kind: Block, What: "a receive from a Go channel"}}
		}
	case *ssa.Select:
		if instr.Blocking {
			return []Step{{Kind: Block, What: "a select without a default"}}
		}
	case *ssa.Go:
	case ssa.CallInstruction:
		return u.stepsOfCall(instr)
	}
	return nil
}

func (u *unit) stepsOfCall(instr ssa.CallInstruction) (steps []Step) {
	c := u.callOf(instr)
	switch mapper := u.mapperOf(instr.Common().Value); {
	case mapper != "":
		steps = append(steps, Step{Kind: Wait, What: mapper})
	case slices.Contains(mappers, c.name) && isCalled(instr.Value()): // the wait is there
	case slices.Contains(waits, c.name):
		steps = append(steps, Step{Kind: Wait, What: c.name})
	case c.name == "chare.Rank" && u.hasOver(c.args[1]):
		steps = append(steps, Step{Kind: Wait, What: "chare.Rank with Over"})
	case slices.Contains(blockers, c.name):
		steps = append(steps, Step{Kind: Block, What: c.name})
	case u.lookup(c.key) != nil:
		steps = append(steps, u.callStep(Value{Refs: []Ref{{Key: c.key}}}, c.args))
	case instr.Common().IsInvoke():
		_, generic := types.Unalias(instr.Common().Value.Type()).(*types.TypeParam)
		if cell := methodCell(instr.Common().Method); cell != "" && !generic {
			steps = append(steps, u.callStep(Value{Cells: []string{cell}}, c.args))
		}
	case c.name == "":
		steps = append(steps, u.callStep(u.valueOf(instr.Common().Value), c.args))
	}
	manner, calls := callsBack(c.name)
	for _, arg := range c.args {
		if calls && is[*types.Signature](arg.Type()) || isLoopBody(arg) {
			steps = append(steps, Step{Callee: u.valueOf(arg), Manner: manner})
		}
	}
	return steps
}

// mapperOf returns the name of the mapper whose result v is, or "".
func (u *unit) mapperOf(v ssa.Value) string {
	if made, ok := v.(*ssa.Call); ok && slices.Contains(mappers, u.callOf(made).name) {
		return u.callOf(made).name
	}
	return ""
}

// isCalled reports whether the result of a call is itself called, as a sequence is by a range.
func isCalled(result *ssa.Call) bool {
	return result != nil && slices.ContainsFunc(*result.Referrers(), func(instr ssa.Instruction) bool {
		user, ok := instr.(*ssa.Call)
		return ok && user.Call.Value == result
	})
}

func (u *unit) callStep(callee Value, args []ssa.Value) Step {
	step := Step{Callee: callee, Funcs: map[int]Value{}, Flags: map[int]bool{}, Passed: map[int]string{}}
	for i, arg := range args {
		if flag, ok := flagOf(arg); ok {
			step.Flags[i] = flag
		} else if is[*types.Signature](arg.Type()) {
			step.Funcs[i] = u.valueOf(arg)
		} else if p, ok := u.settled(arg).(*ssa.Parameter); ok && types.Identical(p.Type().Underlying(), types.Typ[types.Bool]) {
			step.Passed[i] = cellOf(p)
		}
	}
	return step
}

func (u *unit) hasOver(options ssa.Value) bool {
	return slices.ContainsFunc(u.assigned[u.placeOf(options).root], func(s store) bool {
		made, ok := u.settled(s.value).(*ssa.Call)
		return ok && u.callOf(made).name == "chare.Over"
	})
}

// writesOf returns the writes of an instruction to package variables, and notes those that go
// through parameters.
func (u *unit) writesOf(instr ssa.Instruction, locked bool) (steps []Step) {
	write := func(to ssa.Value, indirect, locked bool) {
		p := u.placeOf(to)
		switch root := p.root.(type) {
		case *ssa.Global:
			if !strings.Contains(root.Name(), "$") {
				steps = append(steps, Step{Kind: Write, What: globalName(root)})
			}
		case *ssa.Parameter:
			param := &u.summaryOf(root.Parent()).Params[paramIndex(root)]
			param.Writes = param.Writes || !locked
			param.WritesTarget = param.WritesTarget || !indirect && !p.indirect && pointee(root.Type()) != nil
		}
	}
	switch instr := instr.(type) {
	case *ssa.Store:
		write(instr.Addr, false, locked)
	case *ssa.MapUpdate:
		write(instr.Map, true, locked)
	case *ssa.Go:
	case ssa.CallInstruction:
		c := u.callOf(instr)
		if i, ok := fillers[c.name]; ok {
			to := c.args[i]
			if boxed, ok := to.(*ssa.MakeInterface); ok {
				to = boxed.X
			}
			write(to, pointee(to.Type()) == nil, locked)
		}
		for i, param := range u.paramsOf(c) {
			if param.Writes {
				write(c.args[i], !param.WritesTarget, locked)
			}
		}
	}
	return steps
}
