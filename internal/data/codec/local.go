package codec

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"unsafe"
)

// This file has the types that look like data, but stand for something in their process. Their
// zero values stand for nothing, so those travel.

// localForm returns nil for any other type.
func localForm(t reflect.Type) *form {
	switch name := typeName(t); {
	case hasField(t, "net", "fd"):
		return refusal("it is an open socket, so keep its address instead. " + adviceToSkip)
	case hasField(t, "os", "root"):
		return refusal("it is an open folder, so keep its name instead. " + adviceToSkip)
	case hasField(t, "os", "sigMu"):
		return refusal("it is a handle to a process, so keep its Pid instead. " + adviceToSkip)
	case name == "*runtime.Func":
		return refusal("it points into the running program, so keep its Name instead. " + adviceToSkip)
	case hasField(t, "runtime/trace", "ringMu"):
		return refusal("it records its own process. " + adviceToSkip)
	case hasField(t, "hash/maphash", "s"):
		return withinProcess("a seed gives other hashes in every process, so use a hash such as hash/fnv instead. " + adviceToSkip)
	case name == "runtime/cgo.Handle", hasField(t, "runtime", "id") && hasField(t, "runtime", "ptr"): // a runtime.Cleanup
		return withinProcess("it is a number that only its own process knows. " + adviceToSkip)
	}
	return nil
}

// refusal is the form of a type of which only the zero value travels.
func refusal(why string) *form {
	return keepingZero(&form{
		name: "local",
		write: func(e *encoder, p *Plan, _ unsafe.Pointer) {
			e.check(fmt.Errorf("a %v cannot be copied: %s", p.Type, why))
		},
		read: func(d *decoder, _ *Plan, _ unsafe.Pointer) { d.require(false) },
	})
}

// thisProcess tells a value that has come from another process.
var thisProcess = rand.Uint64()

// withinProcess is the form of a type without pointers that is good on any PE of its process.
func withinProcess(why string) *form {
	refuse := func(p *Plan) error { return fmt.Errorf("a %v cannot leave its process: %s", p.Type, why) }
	return keepingZero(&form{
		name: "local",
		write: func(e *encoder, p *Plan, v unsafe.Pointer) {
			if e.portable != nil {
				e.check(refuse(p))
			}
			e.unsigned(thisProcess)
			e.write(bytesAt(v, p.Size))
		},
		read: func(d *decoder, p *Plan, v unsafe.Pointer) {
			if from := d.unsigned(); from != thisProcess {
				d.check(refuse(p))
			}
			d.read(bytesAt(v, p.Size))
		},
	})
}
