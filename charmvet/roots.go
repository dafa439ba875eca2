package main

import (
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

// A root is a function that the runtime calls on a PE.
type root struct {
	*summary.Func
	kind rootKind
	ref  summary.Ref
	site summary.Site // where the runtime is given it

	registered bool
	threaded   bool // it may be
	borrowed   bool // it surely is
}

type rootKind string

const (
	entry   rootKind = "entry"
	hook    rootKind = "method" // Arrived or Regroup
	guard   rootKind = "guard"
	task    rootKind = "task"
	body    rootKind = "body"
	request rootKind = "function of Client.Do"
)

// String is as in "the entry Cell.Step".
func (r root) String() string { return "the " + string(r.kind) + " " + r.Name }

// hasState reports whether the first parameter is the chare.
func (r root) hasState() bool { return r.kind == entry || r.kind == hook }

// param returns the function's nth parameter as the runtime counts them.
func (r root) param(n int) summary.Param {
	if r.ref.Bound {
		n++
	}
	if n >= len(r.Params) {
		return summary.Param{}
	}
	return r.Params[n]
}

func (p *program) findRoots() {
	threaded, borrowed := entrySet{}, entrySet{}
	for _, m := range p.mentions {
		switch m.Verb {
		case summary.Threads:
			threaded.add(p.possibly(m)...)
		case summary.Borrows:
			// Of several that meet in a helper or a table, a condition may pick some.
			if refs := p.surely(m); len(refs) == 1 || m.Chained {
				borrowed.add(refs...)
			}
		}
	}
	type identity struct {
		kind rootKind
		ref  summary.Ref
	}
	seen := map[identity]bool{}
	add := func(kind rootKind, ref summary.Ref, m summary.Mention) {
		if f := p.funcs[ref.Key]; f != nil && !seen[identity{kind, ref}] {
			seen[identity{kind, ref}] = true
			p.roots = append(p.roots, root{f, kind, ref, m.Site, m.Verb == summary.Registers, threaded.has(ref), borrowed.has(ref)})
		}
	}
	kinds := []struct {
		verb summary.Verb
		kind rootKind
	}{
		{summary.Registers, entry}, {summary.Uses, entry}, {summary.Guards, guard},
		{summary.RunsTask, task}, {summary.RunsBody, body}, {summary.RunsForClient, request},
	}
	for _, k := range kinds {
		for _, m := range p.mentions {
			if m.Verb != k.verb {
				continue
			}
			for _, ref := range p.given(m) {
				add(k.kind, ref, m)
				add(hook, summary.Ref{Key: ref.Arrived}, m)
				add(hook, summary.Ref{Key: ref.Regroup}, m)
			}
		}
	}
}

// given returns the functions of a mention. A registration from a slice or a map is taken to be of
// all that have gone into one and have exactly its types.
func (p *program) given(m summary.Mention) []summary.Ref {
	if m.Verb != summary.Registers || m.Types.Exact == "" || !p.resolve(m.Value).unknown {
		return p.surely(m)
	}
	return slices.DeleteFunc(p.possibly(m), func(r summary.Ref) bool { return r.Types != m.Types })
}

// placeOf describes where the function keeps something, and reports whether that outlives the call.
func (r root) placeOf(k summary.Keep) (string, bool) {
	if k.Where != summary.InParam {
		return k.What, true
	}
	part := " (" + strings.TrimPrefix(k.What, ".") + ")"
	if r.kind == request || r.kind == task {
		return "the method's receiver" + part, r.ref.Bound && k.Param == 0
	}
	return "the chare's state" + part, r.hasState() && k.Param == 0
}
