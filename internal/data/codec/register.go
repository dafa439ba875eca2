package codec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
)

// A registry is never changed once it is published.
type registry struct {
	byType    map[reflect.Type]registration
	byID      map[uint64]*Plan
	byName    map[string][]*Plan
	sentinels map[string]error
	keys      map[error]string
}

type registration struct {
	id   uint64
	plan *Plan
}

var (
	registering sync.Mutex
	registered  = newRegistry()
	errorPlan   = For[error]()
)

func newRegistry() *atomic.Pointer[registry] {
	r := &registry{map[reflect.Type]registration{}, map[uint64]*Plan{}, map[string][]*Plan{}, map[string]error{}, map[error]string{}}
	for _, v := range []any{
		false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
		uintptr(0), float32(0), 0.0, complex64(0), 0i,
	} {
		r.add(reflect.TypeOf(v))
		r.add(reflect.SliceOf(reflect.TypeOf(v)))
	}
	for _, v := range []any{[]any{}, map[string]any{}, &carriedError{}, &carriedErrors{}} {
		r.add(reflect.TypeOf(v))
	}
	p := new(atomic.Pointer[registry])
	p.Store(r)
	return p
}

func (r *registry) add(t reflect.Type) {
	if _, ok := r.byType[t]; ok {
		return
	}
	p := Of(t)
	id := p.Hash
	for r.byID[id] != nil { // types local to two functions can share a name and a layout
		id++
	}
	r.byType[t], r.byID[id] = registration{id, p}, p
	r.byName[p.Name()] = append(slices.Clip(r.byName[p.Name()]), p)
}

func updateRegistry(change func(*registry)) {
	registering.Lock()
	defer registering.Unlock()
	old := registered.Load()
	r := &registry{maps.Clone(old.byType), maps.Clone(old.byID), maps.Clone(old.byName), maps.Clone(old.sentinels), maps.Clone(old.keys)}
	change(r)
	registered.Store(r)
}

// RegisterType lets interfaces hold values of t, and pointers to them. Booleans, numbers, strings,
// slices of those, []any and map[string]any need no call. It fails if t cannot be copied.
func RegisterType(t reflect.Type) error {
	if t.Kind() == reflect.Interface {
		return fmt.Errorf("%v is an interface: register the concrete types that it will hold", t)
	}
	updateRegistry(func(r *registry) {
		if r.add(t); t.Kind() != reflect.Pointer {
			r.add(reflect.PointerTo(t))
		}
	})
	return Of(t).err
}

// RegisterError makes sentinel arrive as itself. It fails for nil, or an error that == cannot compare.
func RegisterError(sentinel error) error {
	if sentinel == nil || !canBeKey(sentinel) {
		return fmt.Errorf("a sentinel error must be comparable and not nil, but got a %T", sentinel)
	}
	updateRegistry(func(r *registry) {
		if _, ok := r.keys[sentinel]; ok {
			return
		}
		key := sentinel.Error()
		for n := 2; r.sentinels[key] != nil; n++ {
			key = fmt.Sprintf("%s#%d", sentinel.Error(), n)
		}
		r.sentinels[key], r.keys[sentinel] = sentinel, key
	})
	return nil
}

// Fingerprint sums up the registered types and errors, for comparison between processes.
func Fingerprint() (sum uint64) {
	r := registered.Load()
	for id := range r.byID {
		sum += id
	}
	for key := range r.sentinels {
		sum += hashOf([]byte(key))
	}
	return sum
}

func canBeKey(err error) bool { return hashable(reflect.ValueOf(&err).Elem()) }

func (r *registry) sentinelKey(err error) (key string, ok bool) {
	if canBeKey(err) {
		key, ok = r.keys[err]
	}
	return key, ok
}

// A carriedError stands in for an error whose type is not registered. Checkpoints hold the names of
// this type, of carriedErrors and of their fields.
type carriedError struct {
	text    string
	wrapped []error
	is      []error // the sentinels that the original's Is method accepted
}

// carriedErrors stands in for one that wraps several.
type carriedErrors struct{ carried carriedError }

func (c *carriedError) Error() string { return c.text }
func (c *carriedError) Is(target error) bool {
	return canBeKey(target) && slices.Contains(c.is, target)
}

func (c *carriedError) Unwrap() error {
	if len(c.wrapped) == 0 {
		return nil
	}
	return c.wrapped[0]
}

func (c *carriedErrors) Error() string        { return c.carried.text }
func (c *carriedErrors) Is(target error) bool { return c.carried.Is(target) }
func (c *carriedErrors) Unwrap() []error      { return c.carried.wrapped }

// carry returns err's stand-in; the same one each time, so that shared errors stay equal.
func (e *encoder) carry(r *registry, err error) error {
	if !canBeKey(err) {
		return r.standIn(err)
	}
	if e.carried == nil {
		e.carried = map[error]error{}
	}
	standIn := e.carried[err]
	if standIn == nil {
		standIn = r.standIn(err)
		e.carried[err] = standIn
	}
	return standIn
}

func (r *registry) standIn(err error) error {
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		return &carriedError{text: fmt.Sprint(err)} // survives an Error method that does not expect nil
	}
	c := carriedError{text: err.Error()}
	if matcher, ok := err.(interface{ Is(error) bool }); ok {
		for _, key := range slices.Sorted(maps.Keys(r.sentinels)) {
			if matcher.Is(r.sentinels[key]) {
				c.is = append(c.is, r.sentinels[key])
			}
		}
	}
	if one, ok := err.(interface{ Unwrap() error }); ok {
		c.wrapped = []error{one.Unwrap()}
	} else if many, ok := err.(interface{ Unwrap() []error }); ok {
		c.wrapped = many.Unwrap()
		return &carriedErrors{c}
	}
	return &c
}
