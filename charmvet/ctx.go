package main

import "github.com/charmgo-hpc/charmgo/charmvet/internal/summary"

func checkCtx(p *program) (found []finding) {
	add := func(k summary.Keep, place string, kind rootKind, others ...summary.Site) {
		f := finding{
			key:    k.Trail[len(k.Trail)-1].ID(),
			sites:  innermostFirst(k.Trail, others...),
			fault:  "a Ctx is kept in " + place + ", but is valid only until its method returns",
			remedy: "pass each method's own Ctx to what needs one",
		}
		if k.Where == summary.OnGoroutine {
			f.fault = "a Ctx is used in " + place + ", but is valid only on its method's goroutine"
			f.remedy = "read what is needed of it beforehand, and send from the method, or through a chare.Client"
		}
		switch {
		case k.What == summary.InDo:
			f.remedy = "use the Ctx that Do passes to that function"
		case k.What == summary.InPull:
			f.remedy = "range over the sequence in the method"
		case kind == request && k.Where != summary.OnGoroutine:
			f.remedy = "call Client.Do each time that one is needed"
		}
		found = append(found, f)
	}
	for _, f := range p.ordered {
		for _, param := range f.Params {
			for _, k := range param.Ctx.Keeps {
				if param.IsCtx && (k.Where == summary.ForGood || k.Where == summary.OnGoroutine) {
					add(k, k.What, "")
				}
			}
		}
	}
	// Whether any other place outlives the method is known only of what the runtime itself calls.
	for _, r := range p.roots {
		for _, param := range r.Params {
			for _, k := range param.Ctx.Keeps {
				if place, lasts := r.placeOf(k); param.IsCtx && lasts {
					add(k, place, r.kind, r.site)
				}
			}
		}
	}
	return found
}
