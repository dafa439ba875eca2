package codec

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"unique"
	"unsafe"
)

// This file has the types that hold a pointer only for its identity.

// isHandle reports whether t is a unique.Handle, which is one pointer to its canonical value.
func isHandle(t reflect.Type) bool { return hasField(t, "unique", "value") && t.NumField() == 1 }

// handleMakers has unique.Make for some types. It cannot be instantiated at run time, so the
// handles of any other type need a codec. Each of these adds 35 KB to every program.
var handleMakers = map[reflect.Type]func(handle, value unsafe.Pointer){
	reflect.TypeFor[string]():     makeHandle[string],
	reflect.TypeFor[int]():        makeHandle[int],
	reflect.TypeFor[int32]():      makeHandle[int32],
	reflect.TypeFor[int64]():      makeHandle[int64],
	reflect.TypeFor[uint]():       makeHandle[uint],
	reflect.TypeFor[uint32]():     makeHandle[uint32],
	reflect.TypeFor[uint64]():     makeHandle[uint64],
	reflect.TypeFor[float64]():    makeHandle[float64],
	reflect.TypeFor[netip.Addr](): makeHandle[netip.Addr],
}

func makeHandle[T comparable](handle, value unsafe.Pointer) {
	*(*unique.Handle[T])(handle) = unique.Make(*(*T)(value))
}

func handleForm(t reflect.Type) *form {
	held := t.Field(0).Type.Elem()
	makeOne := handleMakers[held]
	if makeOne == nil {
		f := refusal(fmt.Sprintf("only code that names %v can make its handles: "+
			"call chare.RegisterCodec for *%v, with functions that marshal its Value and call unique.Make", held, t))
		f.mend = mendByCodec
		return f
	}
	value := &Plan{Type: held, Size: int(held.Size()), kind: kindMarshaler, form: addrForm}
	if held != addrType {
		value.link(nil) // a scalar or a string has no parts
	}
	value.compile()
	return keepingZero(&form{
		name:  "unique",
		write: func(e *encoder, _ *Plan, v unsafe.Pointer) { e.value(value, *(*unsafe.Pointer)(v)) },
		read: func(d *decoder, _ *Plan, v unsafe.Pointer) {
			at := reflect.New(held).UnsafePointer()
			d.value(value, at)
			makeOne(v, at)
		},
		mend: func(_ *Plan, v unsafe.Pointer) error {
			if at := *(*unsafe.Pointer)(v); at != nil {
				makeOne(v, at)
			}
			return nil
		},
	})
}

// mendByCodec makes a handle canonical by a trip through its codec, if it has one.
func mendByCodec(p *Plan, v unsafe.Pointer) error {
	c := codecFor(p.Type)
	if c == nil || valueAt(p, v).IsZero() {
		return nil
	}
	b, err := c.toBytes(p, v)
	if err != nil {
		return err
	}
	valueAt(p, v).SetZero()
	return c.fromBytes(p, v, b)
}

var addrType = reflect.TypeFor[netip.Addr]()

// addrForm is for the types that are defined over netip.Addr, and so lack its methods.
var addrForm = &form{
	name: "address",
	write: func(e *encoder, _ *Plan, v unsafe.Pointer) {
		b, err := (*netip.Addr)(v).MarshalBinary()
		e.check(err)
		e.bytes(b)
	},
	read: func(d *decoder, _ *Plan, v unsafe.Pointer) { d.check((*netip.Addr)(v).UnmarshalBinary(d.bytes())) },
	mend: mendAddr,
}

// mendAddr has an address whose handle is a copy, so that it cannot tell which version it is.
func mendAddr(_ *Plan, v unsafe.Pointer) error {
	addr := (*netip.Addr)(v)
	if !addr.IsValid() {
		return nil
	}
	whole := netip.AddrFrom16(addr.As16())
	if reflect.ValueOf(*addr).FieldByName("z").Field(0).Elem().FieldByName("isV6").Bool() {
		*addr = whole.WithZone(addr.Zone())
	} else {
		*addr = whole.Unmap()
	}
	return nil
}

var builderType = reflect.TypeFor[strings.Builder]()

// A strings.Builder points at itself, and panics once it finds that it has been copied. It
// arrives without that pointer, as if it had not been written to, since an argument is copied
// again on its way to the method.
var builderForm = &form{
	name:  "builder",
	write: func(e *encoder, _ *Plan, v unsafe.Pointer) { e.bytes([]byte((*strings.Builder)(v).String())) },
	read:  func(d *decoder, _ *Plan, v unsafe.Pointer) { setBuilder(v, d.bytes()) },
	mend: func(_ *Plan, v unsafe.Pointer) error {
		setBuilder(v, []byte((*strings.Builder)(v).String()))
		return nil
	},
}

func setBuilder(v unsafe.Pointer, text []byte) {
	b := (*strings.Builder)(v)
	if b.Reset(); len(text) == 0 {
		return
	}
	b.Write(text)
	if self, ok := builderType.FieldByName("addr"); ok {
		reflect.NewAt(self.Type, unsafe.Add(v, self.Offset)).Elem().SetZero()
	}
}
