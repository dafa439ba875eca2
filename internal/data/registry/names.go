package registry

import (
	"hash/fnv"
	"reflect"
	"regexp"
	"runtime"
	"strings"
)

var (
	closureName = regexp.MustCompile(`^(func)?\d+$`)
	packagePath = regexp.MustCompile(`([\w.~-]+/)*[\w.~-]+\.`)
)

// ordinalSign comes before the number that the compiler gives a function's local type.
const ordinalSign = "·"

// FuncName returns the name of f without its package or receiver.
//
// A method expression inside generic code is a numbered closure. It gets the
// name of its receiver's one exported method of that signature, if there is
// just one.
func FuncName(f reflect.Value) string {
	name, _ := sourceName(f)
	return name
}

// sourceName is FuncName, and reports whether every build gives f that name.
func sourceName(f reflect.Value) (name string, lasting bool) {
	full := runtime.FuncForPC(f.Pointer()).Name()
	if generic, ok := strings.CutSuffix(full, elided); ok {
		return instanceName(generic, strings.TrimPrefix(symbolOf(f.Pointer()), generic))
	}
	name = full[strings.LastIndexByte(full, '.')+1:]
	if !closureName.MatchString(name) {
		return strings.TrimSuffix(name, "-fm"), true
	}
	var alike []string
	if t := f.Type(); t.NumIn() > 0 && InGenericCode(f) {
		for m := range t.In(0).Methods() {
			if m.Type == t {
				alike = append(alike, m.Name)
			}
		}
	}
	if len(alike) == 1 {
		return alike[0], true
	}
	_, rest := splitPath(full)
	_, local, _ := strings.Cut(rest, ".")
	return strings.ReplaceAll(local, elided, ""), false
}

// instanceName is sourceName for an instantiation of a generic function.
func instanceName(generic, arguments string) (name string, lasting bool) {
	name = generic[strings.LastIndexByte(generic, '.')+1:]
	if arguments == elided || strings.Contains(arguments, ordinalSign) || strings.Contains(arguments, "go.shape.") {
		return name + elided, false
	}
	return name + packagePath.ReplaceAllString(arguments, ""), true
}

// splitPath cuts a function's name where the last element of its package's path begins.
func splitPath(name string) (folder, rest string) {
	i := strings.LastIndexByte(name, '/') + 1
	return name[:i], name[i:]
}

// TypeName returns the name of t as its own package would write it.
func TypeName(t reflect.Type) string { return packagePath.ReplaceAllString(t.String(), "") }

// Hash returns a hash of a name that is the same in every build.
func Hash(name string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(name))
	return h.Sum64()
}

// InGenericCode reports whether f is a closure of a generic function.
func InGenericCode(f reflect.Value) bool {
	full := runtime.FuncForPC(f.Pointer()).Name()
	return strings.Contains(full, elided) && closureName.MatchString(full[strings.LastIndexByte(full, '.')+1:])
}
