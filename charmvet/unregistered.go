package main

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

func checkUnregistered(p *program) (found []finding) {
	// A library may offer more than this program uses, so there only the uses that are called for count.
	called := p.reachable(func(f *summary.Func) bool { return f.Starts || f.Package == p.pass.Pkg.Path() }, nil)
	// A method may be called through an interface.
	mayStart := func(f *summary.Func) bool { return f.Starts || f.Method || !p.whole }
	mayRun, inTime := p.reachable(mayStart, nil), p.reachable(mayStart, takesCtx)
	registered, late, dormant := entrySet{}, entrySet{}, map[string]string{}
	for _, m := range p.mentions {
		switch {
		case m.Verb != summary.Registers:
		case inTime[m.In]:
			registered.add(p.possibly(m)...)
		case mayRun[m.In]:
			late.add(p.surely(m)...)
		default:
			for _, ref := range p.surely(m) {
				dormant[ref.Key] = p.funcs[p.funcs[m.In].Top].Name
			}
		}
	}
	for _, m := range p.mentions {
		if m.Verb != summary.Uses || !called[m.In] {
			continue
		}
		for _, ref := range p.surely(m) {
			f := p.funcs[ref.Key]
			if f == nil || !called[f.Key] || registered.has(ref) || !p.lacksForGood(f, ref) || dormant[ref.Key] != "" && !mayRun[m.In] {
				continue
			}
			fault := "is used but not registered"
			if late.has(ref) {
				fault = tooLate
			}
			found = append(found, finding{
				key:    m.Site.ID() + ref.Key,
				sites:  []summary.Site{m.Site},
				fault:  fmt.Sprintf("the entry %s %s", f.Name, fault),
				remedy: howToRegister(m, ref, dormant[ref.Key]),
			})
		}
	}
	return append(found, p.lateTasks(mayRun, inTime)...)
}

const tooLate = "is registered after the job has started"

// lateTasks finds the tasks that are registered only by functions that run in a job.
func (p *program) lateTasks(mayRun, inTime map[string]bool) (found []finding) {
	registered := entrySet{}
	for _, m := range p.mentions {
		if m.Verb == summary.RunsTask && inTime[m.In] {
			if p.resolve(m.Value).unknown {
				return nil
			}
			registered.add(p.surely(m)...)
		}
	}
	for _, m := range p.mentions {
		if m.Verb != summary.RunsTask || !mayRun[m.In] {
			continue
		}
		for _, ref := range p.surely(m) {
			if f := p.funcs[ref.Key]; f != nil && !registered.has(ref) && p.lacksForGood(f, ref) {
				found = append(found, finding{
					key:    m.Site.ID() + ref.Key,
					sites:  []summary.Site{m.Site},
					fault:  fmt.Sprintf("the task %s %s", f.Name, tooLate),
					remedy: "call task.Register at package level or in an init function",
				})
			}
		}
	}
	return found
}

// lacksForGood reports whether no package that is out of view could register an entry.
func (p *program) lacksForGood(f *summary.Func, ref summary.Ref) bool {
	return p.whole || !p.mayBeChanged(ref) && (!f.Public || ref.Made != "")
}

func howToRegister(use summary.Mention, ref summary.Ref, dormant string) string {
	switch {
	case dormant != "":
		return fmt.Sprintf("call %s, which registers it, before chare.Main", dormant)
	case ref.Made != "" && len(use.Value.Refs) == 0:
		return "register it from the table that it is sent from"
	case ref.Made != "":
		return "in generic code a method expression is a new value each time, so keep it in a table, and use that both to register and to send"
	case ref.Expr == "":
		return "keep the func in a package variable, and register that in an init function"
	}
	return fmt.Sprintf("add %s to an init function", registration(ref))
}

// registration spells the call that registers an entry.
func registration(ref summary.Ref) string {
	call, expr := "Entry", ref.Expr
	if ref.Result {
		call = "Callable"
	}
	if expr == "" || ref.Made != "" {
		expr = "..."
	}
	return fmt.Sprintf("chare.%s(%s)", call, expr)
}
