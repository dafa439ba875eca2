package snapshot

import (
	"reflect"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// The runtime finds Arrived and Regroup by their names and signatures, so the compiler cannot tell
// of a slip in either. Such a method may also be meant for something else, hence only a warning.

// regroupMethod returns a type's Regroup, if the runtime can call it.
func regroupMethod(t reflect.Type) (method reflect.Method, ok bool) {
	method, ok = reflect.PointerTo(t).MethodByName("Regroup")
	f := method.Type
	return method, ok && f.NumIn() == 3 && f.NumOut() == 0 && !f.IsVariadic() && f.In(2) == reflect.SliceOf(t) &&
		reflect.TypeFor[*object.Context]().ConvertibleTo(f.In(1)) && f.In(1).Kind() == reflect.Pointer
}

// warnOfMistypedMethods is for one PE of the job. It looks for Regroup only in types that have a group.
func warnOfMistypedMethods(pe *object.PE) {
	type method struct {
		of   *object.Type
		name string
	}
	entries := map[method]bool{}
	for _, e := range pe.Program().Entries() {
		entries[method{e.Type, e.Method}] = true
	}
	warn := func(t *object.Type, want, parameters, when string) {
		if name := lookalike(t.Plan.Type, want); name != "" && !entries[method{t, name}] {
			pe.Job().Log.Warn().Msgf("%s.%s will not be called %s; for that it must be func (*%[1]s) %[4]s(%[5]s), with no result", t.Name, name, when, want, parameters)
		}
	}
	for _, t := range pe.Program().Types() {
		if t.Arrived == nil {
			warn(t, "Arrived", "c *chare.Ctx", "after a move or a restart")
		}
	}
	seen := map[*object.Type]bool{}
	pe.AddHooks(object.Hooks{Collection: func(c *object.Collection) {
		t := c.Type()
		if c.ID.Class() < ident.ClassGroup || seen[t] {
			return
		}
		seen[t] = true
		if _, ok := regroupMethod(t.Plan.Type); !ok {
			warn(t, "Regroup", "c *chare.Ctx, saved []"+t.Name, "when a restart resizes its group")
		}
	}})
}

// lookalike returns the name of an exported method of *t that differs from want at most in case, or "".
func lookalike(t reflect.Type, want string) string {
	for m := range reflect.PointerTo(t).Methods() {
		if strings.EqualFold(m.Name, want) {
			return m.Name
		}
	}
	return ""
}
