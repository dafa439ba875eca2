package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

// A hop is a step of some function.
type hop struct {
	*summary.Step
	in *summary.Func
}

// A trail is the calls that lead to a step, and last the step itself.
type trail []hop

func (t trail) end() hop { return t[len(t)-1] }

func (t trail) sites() (sites []summary.Site) {
	for _, h := range t {
		sites = append(sites, h.Site)
	}
	return sites
}

// via describes the way from the ith hop to the end, if that is elsewhere.
func (t trail) via(i int) string {
	if i == len(t)-1 {
		return ""
	}
	var names []string
	for _, h := range t[i+1:] {
		if h.in.Key == h.in.Top {
			names = append(names, h.in.Name)
		}
	}
	if len(names) == 0 {
		return fmt.Sprintf(" (%s)", t.end().Site.Line)
	}
	return fmt.Sprintf(" (through %s, %s)", strings.Join(names, ", "), t.end().Site.Line)
}

// holder returns the first hop whose mutexes are still held at the end, and those. It is -1 for none.
func (t trail) holder() (int, []string) {
	for i, h := range t {
		held := h.Held
		for _, inner := range t[i+1:] {
			held = summary.Release(held, inner.in.Unlocks)
		}
		if len(held) > 0 {
			return i, held
		}
	}
	return -1, nil
}

// bindings has what the calls of a trail have passed, by the cell of each parameter. So a helper
// that takes a func or a flag is judged apart for each caller.
type bindings map[string]binding

type binding struct {
	funcs        []summary.Ref
	isFlag, flag bool
}

type walker struct {
	*program
	kind    summary.Kind
	manners []summary.Manner
	seen    map[string]bool
	found   []trail
}

// trails returns a trail to each step of a kind that f can reach by calls of the given manners.
func (p *program) trails(f *summary.Func, kind summary.Kind, manners ...summary.Manner) []trail {
	w := walker{program: p, kind: kind, manners: manners, seen: map[string]bool{}}
	w.walk(f, nil, bindings{})
	return w.found
}

func (w *walker) walk(f *summary.Func, before trail, bound bindings) {
	state := w.state(f, before, bound)
	if w.seen[state] {
		return
	}
	w.seen[state] = true
	for i := range f.Steps {
		step := &f.Steps[i]
		if step.Site.Ignored || !bound.allow(step) {
			continue
		}
		here := append(before, hop{step, f})
		if step.Kind == w.kind {
			w.found = append(w.found, slices.Clone(here))
		}
		if step.Kind != summary.Call || !slices.Contains(w.manners, step.Manner) {
			continue
		}
		for _, ref := range w.callees(step.Callee, bound) {
			if callee := w.funcs[ref.Key]; callee != nil {
				w.walk(callee, here, w.bind(ref, callee, step, bound))
			}
		}
	}
}

// state is all that the rest of a walk from f depends on.
func (w *walker) state(f *summary.Func, before trail, bound bindings) string {
	state := f.Key
	for _, cell := range slices.Sorted(maps.Keys(bound)) {
		if strings.HasPrefix(cell, f.Top) {
			state += fmt.Sprint(cell, bound[cell])
		}
	}
	if i, _ := before.holder(); i >= 0 {
		state += before[i].Site.ID()
	}
	return state
}

func (b bindings) allow(step *summary.Step) bool {
	for cell, needed := range step.Needs {
		if given := b[cell]; given.isFlag && given.flag != needed {
			return false
		}
	}
	return true
}

// callees leaves out a field, a variable, a result or an interface's method that may hold more than one function.
func (w *walker) callees(v summary.Value, bound bindings) []summary.Ref {
	refs := slices.Clone(v.Refs)
	for _, cell := range v.Cells {
		if summary.IsParam(cell) {
			refs = append(refs, bound[cell].funcs...)
		} else if held := w.resolve(summary.Value{Cells: []string{cell}}); !held.unknown && len(held.refs) == 1 {
			refs = append(refs, held.refs[0])
		}
	}
	slices.SortFunc(refs, func(a, b summary.Ref) int { return strings.Compare(a.Key, b.Key) })
	return slices.CompactFunc(refs, func(a, b summary.Ref) bool { return a.Key == b.Key })
}

func (w *walker) bind(ref summary.Ref, callee *summary.Func, step *summary.Step, outer bindings) bindings {
	bound := maps.Clone(outer)
	for i := range callee.Params {
		cell, arg := summary.ParamCell(callee.Key, i), i
		if ref.Bound {
			arg--
		}
		delete(bound, cell)
		if flag, ok := step.Flags[arg]; ok {
			bound[cell] = binding{isFlag: true, flag: flag}
		} else if v, ok := step.Funcs[arg]; ok {
			bound[cell] = binding{funcs: w.callees(v, outer)}
		} else if from, ok := step.Passed[arg]; ok {
			bound[cell] = outer[from]
		}
	}
	return bound
}
