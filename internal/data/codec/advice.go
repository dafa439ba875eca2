package codec

import (
	"fmt"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"
	"unicode"
)

// This file words the refusals. The tests follow each piece of advice.

const (
	adviceToSkip    = "The tag `chare:\"-\"` skips a field of your own, which an Arrived method can rebuild"
	adviceToMarshal = "A type of your own can have MarshalBinary and UnmarshalBinary. " +
		"For another package's, call chare.RegisterCodec before any registration that needs it"
)

// A place is a type that a value holds, and the fields that lead to it.
type place struct {
	plan *Plan
	path string
}

// cannotTravel names the part at fault, and the outermost type around it that the program's
// author cannot edit, if there is one.
func cannotTravel(root *Plan, fault, foreign place) error {
	why := ""
	if foreign.path != "" {
		why = fmt.Sprintf(": %v%s holds a %v, whose part %s is a %v",
			root.Type, foreign.path, foreign.plan.Type, strings.TrimPrefix(fault.path, foreign.path), fault.plan.Type)
	} else if fault.path != "" {
		why = fmt.Sprintf(": %v%s is a %v", root.Type, fault.path, fault.plan.Type)
	}
	return fmt.Errorf("type %v cannot be copied%s. %s. %s", root.Type, why, adviceToSkip, adviceToMarshal)
}

// notRegistered suggests RegisterType only for a type that the program can name, and that can travel.
func notRegistered(slot, t reflect.Type) error {
	named := t
	for named.Name() == "" && (named.Kind() == reflect.Pointer || named.Kind() == reflect.Slice) {
		named = named.Elem()
	}
	if isHidden(named) {
		return fmt.Errorf("an interface holds a %v, which is not registered, and which only its own package can name. %s. %s",
			t, adviceToSkip, adviceForInterface(slot))
	}
	if err := Of(t).err; err != nil {
		return fmt.Errorf("an interface holds a %v, which is not registered, and cannot be as it is: %w", t, err)
	}
	return fmt.Errorf("an interface holds a %v, which is not registered: add chare.RegisterType[%[1]v]() to an init function", t)
}

// adviceForInterface says how to copy an interface whose contents cannot be registered. A codec for
// the interface itself would cover the types that implement it, which still need RegisterType.
func adviceForInterface(slot reflect.Type) string {
	if slot.PkgPath() == "" || isHidden(slot) {
		return "Or marshal a struct that holds the interface. " + adviceToMarshal
	}
	return fmt.Sprintf("Or put the interface in a struct of your own that has MarshalBinary and UnmarshalBinary. "+
		"Or call chare.RegisterCodec with functions that take a *%v, not a %[1]v, of which unmarshal makes the value and stores it there", slot)
}

// isHidden reports whether the program cannot name t.
func isHidden(t reflect.Type) bool {
	return isForeign(t) && (!isExported(t.Name()) || strings.Contains("/"+t.PkgPath()+"/", "/internal/"))
}

// isForeign reports whether t is declared outside the program's own module.
func isForeign(t reflect.Type) bool {
	pkg := strings.TrimSuffix(t.PkgPath(), "_test")
	if pkg == "" || pkg == "main" || pkg == "command-line-arguments" {
		return false
	}
	return !strings.HasPrefix(pkg+"/", mainModule()+"/")
}

var mainModule = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Path
	}
	return ""
})

func isExported(name string) bool { return strings.IndexFunc(name, unicode.IsUpper) == 0 }
