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

// FuncName returns the name of f without its package or receiver.
//
// A method expression inside generic code is a numbered closure. It gets the
// name of its receiver's one exported method of that signature, if there is
// just one.
func FuncName(f reflect.Value) string {
	full := runtime.FuncForPC(f.Pointer()).Name()
	name := full[strings.LastIndexByte(full, '.')+1:]
	if !closureName.MatchString(name) {
		return strings.TrimSuffix(name, "-fm")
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
		return alike[0]
	}
	_, local, _ := strings.Cut(full[strings.LastIndexByte(full, '/')+1:], ".")
	return strings.ReplaceAll(local, "[...]", "")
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
	return strings.Contains(full, "[...]") && closureName.MatchString(full[strings.LastIndexByte(full, '.')+1:])
}
