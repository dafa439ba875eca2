package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/charmvet/internal/summary"
)

// A fault is a part of some cargo that the runtime refuses.
type fault struct {
	path  string
	name  string       // of its type
	field summary.Site // the outermost field on the path that is in the cargo's package, or zero
}

// insteadOf has the remedies for the runtime's own types, which no marshaler or codec would help.
var insteadOf = map[string]string{
	"chare.Client": "call chare.NewClient where it is needed",
	"chare.Ctx":    "use each method's own Ctx",
	"task.Func":    "keep the result of task.Register in a package variable",
}

func checkTravel(p *program) (found []finding) {
	for _, c := range p.cargo {
		root := c.Shapes[0]
		for _, bad := range p.faults(c, 0, fault{}, map[int]bool{}) {
			f := finding{
				key:    c.Site.ID() + root.ID,
				sites:  []summary.Site{c.Site},
				fault:  fmt.Sprintf("the %s %s cannot travel", c.Role, root.Name),
				remedy: "send plain data, give a type of your own MarshalBinary and UnmarshalBinary, or call chare.RegisterCodec for another package's",
			}
			if bad.field.Line != "" {
				f.key = bad.field.ID() + root.ID
				f.sites = []summary.Site{bad.field, c.Site}
				f.fault = fmt.Sprintf("the %s %s (%s) cannot travel", c.Role, root.Name, c.Site.Line)
				f.remedy = "skip the field with the tag `chare:\"-\"`, give its type MarshalBinary and UnmarshalBinary, or call chare.RegisterCodec"
			}
			if instead := insteadOf[strings.Split(bad.name, "[")[0]]; instead != "" {
				f.remedy = instead
				if bad.field.Line != "" {
					f.remedy = "skip the field with the tag `chare:\"-\"`, and " + instead
				}
			}
			if c.Role == summary.State && root.Origin != "" { // each of its entries leads here, from any package
				f.key = root.ID + bad.path
			}
			if bad.path != "" {
				f.fault += fmt.Sprintf(": its part %s is a %s", strings.TrimPrefix(bad.path, "."), bad.name)
			}
			found = append(found, f)
		}
	}
	return found
}

// faults returns those within the ith shape, which lies where at says.
func (p *program) faults(c summary.Cargo, i int, at fault, seen map[int]bool) (all []fault) {
	shape := c.Shapes[i]
	covered := slices.ContainsFunc(p.codecs, func(codec summary.Codec) bool { return covers(codec, shape) })
	if covered || p.mayGetCodec(c, shape) {
		return nil
	}
	if shape.Refused {
		at.name = shape.Name
		return []fault{at}
	}
	if seen[i] {
		return nil
	}
	seen[i] = true
	for _, part := range shape.Parts {
		inner := at
		inner.path += part.Path
		if inner.field.Line == "" {
			inner.field = part.Field
		}
		all = append(all, p.faults(c, part.Shape, inner, seen)...)
		if len(all) > 0 && (at.field.Line != "" || p.isStandard(shape.Package)) {
			delete(seen, i) // it is one fault for each field that holds it
			break
		}
	}
	// The fields of the standard library's types mean nothing to their users.
	if len(all) > 0 && p.isStandard(shape.Package) {
		at.name = shape.Name
		return []fault{at}
	}
	return all
}

// mayGetCodec reports whether it is up to a program that is not in view to say how a type travels.
// A library answers for its own types, and for those of the standard library and the runtime.
func (p *program) mayGetCodec(c summary.Cargo, shape summary.Shape) bool {
	return !p.whole && shape.Package != "" && shape.Package != c.Site.Package &&
		!p.isStandard(shape.Package) && !strings.HasPrefix(shape.Package+"/", summary.CharePath+"/")
}

func (p *program) isStandard(path string) bool {
	first, _, _ := strings.Cut(path, "/")
	return path != "" && !strings.Contains(first, ".") && p.packages[path] == nil
}

// covers follows the runtime: a struct that has an interface's methods only through an embedded
// field is copied by its fields.
func covers(codec summary.Codec, shape summary.Shape) bool {
	if len(codec.Methods) == 0 {
		return codec.Type != "" && (codec.Type == shape.ID || codec.Type == shape.Origin)
	}
	implements := func(methods []string) bool {
		return !slices.ContainsFunc(codec.Methods, func(m string) bool { return !slices.Contains(methods, m) })
	}
	return implements(shape.Declared) || implements(shape.Methods) && !slices.ContainsFunc(shape.Embedded, implements)
}
