package summary

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// A deposit is a store, by an instruction or by something that it calls.
type deposit struct {
	store
	root  ssa.Value
	trail []Site // within the callee
}

// findFates notes what the unit's functions do with the perishables in their parameters.
func (u *unit) findFates(thing *perishable) {
	t := &tracker{unit: u, thing: thing, contents: map[ssa.Value][]store{}, given: map[*ssa.Parameter][]ssa.Value{}}
	var deposits []deposit
	for instr := range instructions(u.funcs...) {
		deposits = append(deposits, t.depositsOf(instr)...)
		t.noteArguments(instr)
	}
	for _, d := range deposits {
		t.contents[d.root] = append(t.contents[d.root], d.store)
	}
	for _, d := range deposits {
		t.judgeDeposit(d)
	}
	for instr := range instructions(u.funcs...) {
		for _, p := range t.usedBy(instr) {
			t.fateOf(p).Used = true
		}
		t.judge(instr)
	}
}

func (t *tracker) fateOf(p *ssa.Parameter) *Fate {
	return t.thing.fate(&t.summaryOf(p.Parent()).Params[paramIndex(p)])
}

func (t *tracker) noteArguments(instr ssa.Instruction) {
	called, ok := instr.(ssa.CallInstruction)
	if !ok {
		return
	}
	c := t.callOf(called)
	if seq, ok := called.Common().Value.(*ssa.Call); ok && slices.Contains(splitters, t.callOf(seq).name) && isLoopBody(c.args[0]) {
		piece := c.args[0].(*ssa.MakeClosure).Fn.(*ssa.Function).Params[0]
		t.given[piece] = append(t.given[piece], seq.Call.Args[0])
	}
	for _, f := range t.funcs {
		if f.Parent() != nil && funcKey(f) == c.key {
			for i, p := range f.Params {
				t.given[p] = append(t.given[p], c.args[i])
			}
		}
	}
}

func (t *tracker) depositsOf(instr ssa.Instruction) (all []deposit) {
	add := func(v, to ssa.Value, path string, trail []Site) {
		p := t.placeOf(to).then(path)
		all = append(all, deposit{store{instr, p.path, v}, p.root, trail})
	}
	switch instr := instr.(type) {
	case *ssa.Store:
		add(instr.Val, instr.Addr, "", nil)
	case *ssa.MapUpdate:
		add(instr.Key, instr.Map, "[]", nil)
		add(instr.Value, instr.Map, "[]", nil)
	case ssa.CallInstruction:
		c := t.callOf(instr)
		if slices.Contains(containers, c.name) {
			add(c.args[len(c.args)-1], c.args[0], "[]", nil)
		}
		t.eachKeep(c, func(arg ssa.Value, k Keep) {
			if k.Where == InParam {
				add(arg, c.args[k.Param], k.What, k.Trail)
			}
		})
	}
	return all
}

// eachKeep visits the keeps of a call's callee. Where that takes any value, as a func that starts a
// goroutine does, the fault is the caller's and the trail ends there.
func (t *tracker) eachKeep(c call, visit func(arg ssa.Value, k Keep)) {
	params := t.paramsOf(c)
	for i := range params {
		for _, k := range t.thing.fate(&params[i]).Keeps {
			if t.thing == ctxs && !params[i].IsCtx || t.thing == borrowable && !params[i].HasSlice {
				k.Trail = nil
			}
			visit(c.args[i], k)
		}
	}
}

func (t *tracker) judgeDeposit(d deposit) {
	if _, basic := d.value.Type().Underlying().(*types.Basic); basic {
		return
	}
	for _, p := range t.sources(d.value) {
		k := Keep{Trail: d.trail}
		switch root := d.root.(type) {
		case *ssa.Global:
			k.What = "the package variable " + globalName(root)
		case *ssa.Call:
			if name := t.callOf(root).name; name != "chare.Group.Local" && name != "chare.Proxy.Local" {
				continue
			}
			k.What = "another chare"
		default:
			param, isParam := root.(*ssa.Parameter)
			switch owner := root.Parent(); {
			case isParam && owner == p.Parent() && param != p:
				k.Where, k.Param, k.What = InParam, paramIndex(param), d.path
			case owner != nil && owner != p.Parent() && isInside(p.Parent(), owner):
				k.Where, k.What = InOuter, "a variable of the function around it"
			default:
				continue
			}
		}
		if !t.isUndone(d, p) {
			t.keep(p, d.at, k)
		}
	}
}

// isUndone reports whether the unit goes on to put something else in the place of a deposit, as a
// method does that sets a field for the sake of its helpers and clears it at the end.
func (t *tracker) isUndone(d deposit, p *ssa.Parameter) bool {
	var undoers []ssa.Instruction
	for _, later := range t.contents[d.root] {
		if !t.replaces(later, d, p) {
			continue
		}
		if t.isDeferred(later.at.Parent()) {
			return true
		}
		if !t.precedes(d.at, later.at) || dominates(later.at, d.at) {
			continue
		}
		// A copy may be made only if there is something to copy, and it is not known when a literal runs.
		if t.isMadeFrom(later.value, p) || later.at.Parent() != d.at.Parent() {
			return true
		}
		undoers = append(undoers, later.at)
	}
	return undoers != nil && !t.returnsWithout(d.at, undoers)
}

func (t *tracker) replaces(later store, d deposit, p *ssa.Parameter) bool {
	if _, plain := later.at.(*ssa.Store); !plain || !within(later.path, d.path) && !within(d.path, later.path) {
		return false
	}
	if strings.Contains(later.path, "[]") && !dominates(d.at, later.at) {
		return false // it may be another element
	}
	return t.thing.mayBeIn(later.value.Type()) && !slices.Contains(t.sources(later.value), p)
}

func (t *tracker) isMadeFrom(v ssa.Value, p *ssa.Parameter) bool {
	made, ok := v.(*ssa.Call)
	return ok && slices.Contains(t.usedBy(made), p)
}

// returnsWithout reports whether a method can go from an instruction to its end past all of some
// others, and leave its chare alive.
func (u *unit) returnsWithout(from ssa.Instruction, others []ssa.Instruction) bool {
	stops := func(instr ssa.Instruction) bool {
		called, ok := instr.(*ssa.Call)
		return slices.Contains(others, instr) || ok && slices.Contains(enders, u.callOf(called).name)
	}
	seen, first := map[*ssa.BasicBlock]bool{}, from.Block().Instrs
	for next := [][]ssa.Instruction{first[slices.Index(first, from):]}; len(next) > 0; next = next[1:] {
		if slices.ContainsFunc(next[0], stops) {
			continue
		}
		last := next[0][len(next[0])-1]
		if _, ok := last.(*ssa.Return); ok {
			return true
		}
		for _, block := range last.Block().Succs {
			if !seen[block] {
				seen[block] = true
				next = append(next, block.Instrs)
			}
		}
	}
	return false
}

func (t *tracker) isDeferred(f *ssa.Function) bool {
	closure := t.closures[f]
	return closure != nil && slices.ContainsFunc(*closure.Referrers(), func(instr ssa.Instruction) bool {
		_, ok := instr.(*ssa.Defer)
		return ok
	})
}

func (t *tracker) judge(instr ssa.Instruction) {
	onChannel := Keep{What: "a Go channel"}
	switch instr := instr.(type) {
	case *ssa.Return:
		for _, v := range instr.Results {
			for _, p := range t.sources(v) {
				fate := t.fateOf(p)
				fate.Returned = fate.Returned || p.Parent() == instr.Parent()
			}
		}
	case *ssa.Send:
		t.keepAll(t.sources(instr.X), instr, onChannel)
	case *ssa.Select:
		for _, s := range instr.States {
			if s.Send != nil {
				t.keepAll(t.sources(s.Send), instr, onChannel)
			}
		}
	case *ssa.Go:
		t.spawn(t.usedBy(instr), instr, aGoroutine)
	case *ssa.MakeInterface:
		if originID(instr.Type()) == "net/http.Handler" && t.servesWith(instr.X.Type()) {
			t.spawn(t.sources(instr.X), userOf(instr), aHandler)
		}
	case ssa.CallInstruction:
		t.judgeCall(instr)
	}
}

// servesWith reports whether an HTTP handler uses the perishables that it holds.
func (t *tracker) servesWith(handler types.Type) bool {
	serve := t.lookup(methodKey(handler, nil, "ServeHTTP"))
	return is[*types.Signature](handler) || serve != nil && t.thing.fate(&serve.Params[0]).Used
}

// userOf returns what an implicit conversion is for, since it has no position of its own.
func userOf(conversion *ssa.MakeInterface) ssa.Instruction {
	if users := *conversion.Referrers(); len(users) > 0 && users[0].Pos().IsValid() {
		return users[0]
	}
	return conversion
}

func (t *tracker) judgeCall(instr ssa.CallInstruction) {
	c := t.callOf(instr)
	for _, arg := range c.args {
		switch {
		case spawners[c.name] != "" && is[*types.Signature](arg.Type()):
			if t.thing == ctxs || c.name != "chare.ParallelFor" && spawners[c.name] != InPull { // which end before the method does
				t.spawn(t.sources(arg), instr, spawners[c.name])
			}
		case verbs[c.name] == RunsForClient && is[*types.Signature](arg.Type()) && t.thing == ctxs:
			t.spawn(t.sources(arg), instr, InDo)
		case slices.Contains(lenders, c.name) && t.thing == borrowable && t.thing.is(arg.Type()):
			t.keepAll(t.sources(arg), instr, Keep{What: c.name})
		}
	}
	t.eachKeep(c, func(arg ssa.Value, k Keep) {
		if k.Where == ForGood || k.Where == OnGoroutine {
			t.keepAll(t.sources(arg), instr, k)
		}
	})
}

func (t *tracker) spawn(params []*ssa.Parameter, at ssa.Instruction, what string) {
	if t.thing == ctxs || what != aGoroutine || !t.joins() {
		t.keepAll(params, at, Keep{Where: OnGoroutine, What: what})
	}
}

// joins reports whether the unit seems to wait for its goroutines, which may then read what it has borrowed.
func (t *tracker) joins() bool {
	for instr := range instructions(t.funcs...) {
		if called, ok := instr.(ssa.CallInstruction); ok && slices.Contains(joiners, t.callOf(called).name) {
			return true
		}
	}
	top := t.summaryOf(t.funcs[len(t.funcs)-1])
	return slices.ContainsFunc(top.Steps, func(s Step) bool { return s.Kind == Block })
}

func (t *tracker) keepAll(params []*ssa.Parameter, at ssa.Instruction, k Keep) {
	for _, p := range params {
		t.keep(p, at, k)
	}
}

func (t *tracker) keep(p *ssa.Parameter, at ssa.Instruction, k Keep) {
	k.Trail = slices.Concat([]Site{t.siteOf(at)}, k.Trail)
	if slices.ContainsFunc(k.Trail, func(s Site) bool { return s.Ignored }) {
		return
	}
	fate, end := t.fateOf(p), k.Trail[len(k.Trail)-1]
	known := slices.ContainsFunc(fate.Keeps, func(other Keep) bool {
		return other.Where == k.Where && other.Param == k.Param && other.Trail[len(other.Trail)-1] == end
	})
	if !known {
		fate.Keeps = append(fate.Keeps, k)
	}
}
