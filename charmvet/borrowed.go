package main

import "fmt"

func checkBorrowed(p *program) (found []finding) {
	for _, r := range p.roots {
		arg := r.param(2)
		if !r.borrowed || !arg.HasSlice {
			continue
		}
		for _, k := range arg.Slices.Keeps {
			place, lasts := r.placeOf(k)
			if !lasts {
				continue
			}
			// A helper may keep what other entries give it, so the fault is shown in the entry.
			elsewhere := ""
			if len(k.Trail) > 1 {
				elsewhere = ", at " + k.Trail[len(k.Trail)-1].Line
			}
			found = append(found, finding{
				key:    r.Key + k.Trail[0].ID(),
				sites:  append(k.Trail[:1:1], r.site),
				fault:  fmt.Sprintf("%v is Borrowed, so its argument's slices are valid only until it returns, but one is kept in %s%s", r, place, elsewhere),
				remedy: "keep a copy, as from slices.Clone, or register it without Borrowed()",
			})
		}
	}
	return found
}
