package summary

import (
	"go/types"
	"reflect"
	"slices"
	"strings"
)

// This file has the rules of internal/data/codec, for go/types. A test holds the two together.

// A form is how the runtime copies a type that has no codec.
type form int

const (
	byParts form = iota
	whole        // by a marshaler, or by a rule of the runtime's own
	refused      // always, or unless it is zero
)

func formOf(t types.Type) form {
	id := originID(t)
	marshalsPoorly := id == "net/url.URL" || strings.HasPrefix(id, "crypto/") && strings.Contains(id, "/sha3.")
	switch {
	case id == CharePath+".Ctx", id == CharePath+".Client", id == CharePath+"/task.Func":
		return refused
	case !marshalsPoorly && marshals(t):
		return whole
	}
	switch t := t.Underlying().(type) {
	case *types.Chan, *types.Signature:
		return refused
	case *types.Basic:
		if t.Kind() == types.UnsafePointer {
			return refused
		}
	case *types.Pointer:
		if originID(t.Elem()) == "runtime.Func" {
			return refused
		}
	case *types.Struct:
		return standardForm(t)
	}
	return byParts
}

// standardForm knows the standard library's types by a field, which covers the types defined over them.
func standardForm(s *types.Struct) form {
	for f := range s.Fields() {
		if f.Pkg() == nil {
			continue
		}
		switch f.Pkg().Path() + " " + f.Name() {
		case "time wall", "time cacheZone", "net/netip z", "strings addr":
			return whole
		case "net fd", "os root", "os sigMu", "runtime/trace ringMu":
			return refused
		case "unique value":
			return handleForm(bare(f.Type()))
		}
	}
	return byParts
}

func handleForm(held types.Type) form {
	id := typeID(held)
	known := []string{"string", "int", "int32", "int64", "uint", "uint32", "uint64", "float64", unknownType}
	if slices.Contains(known, id) || originID(held) == "net/netip.Addr" {
		return whole
	}
	return refused
}

// marshals reports whether t has both binary methods. One that is promoted covers only its field.
func marshals(t types.Type) bool {
	named, ok := types.Unalias(t).(*types.Named)
	if !ok {
		return false
	}
	bytes, failure := typeID(types.NewSlice(types.Typ[types.Byte])), typeID(types.Universe.Lookup("error").Type())
	wanted := map[string]string{
		"MarshalBinary":   "func[][" + bytes + " " + failure + "]",
		"UnmarshalBinary": "func[" + bytes + "][" + failure + "]",
	}
	for m := range named.Methods() {
		if signature, ok := wanted[m.Name()]; ok && signature == typeID(m.Type()) {
			delete(wanted, m.Name())
		}
	}
	return len(wanted) == 0
}

// A part is a type that another holds.
type part struct {
	path    string
	typ     types.Type
	field   *types.Var
	skipped bool // by the runtime's copying
}

func partsOf(t types.Type) (parts []part) {
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		return []part{{typ: t.Elem()}}
	case *types.Slice:
		return []part{{path: "[]", typ: t.Elem()}}
	case *types.Array:
		return []part{{path: "[]", typ: t.Elem(), skipped: t.Len() == 0}}
	case *types.Map:
		return []part{{path: "[key]", typ: t.Key()}, {path: "[]", typ: t.Elem()}}
	case *types.Struct:
		for i := range t.NumFields() {
			f := t.Field(i)
			skipped := f.Name() == "_" || reflect.StructTag(t.Tag(i)).Get("chare") == "-"
			parts = append(parts, part{"." + f.Name(), f.Type(), f, skipped})
		}
	}
	return parts
}

func embedded(t types.Type) (all []types.Type) {
	for _, p := range partsOf(t) {
		if p.field != nil && p.field.Embedded() {
			all = append(all, p.typ)
		}
	}
	return all
}
