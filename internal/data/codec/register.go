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
	registered = newRegistries()
	errorType  = reflect.TypeFor[error]()
	basicTypes = typesByKind(false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
		uintptr(0), float32(0), 0.0, complex64(0), 0i)
)

func typesByKind(values ...any) map[reflect.Kind]reflect.Type {
	types := map[reflect.Kind]reflect.Type{}
	for _, v := range values {
		types[reflect.TypeOf(v).Kind()] = reflect.TypeOf(v)
	}
	return types
}

// registries publishes a copy of what has been registered, when that is next needed.
type registries struct {
	published atomic.Pointer[registry] // nil while it is out of date

	mu          sync.Mutex
	draft       registry
	hasBuiltins bool
}

func newRegistries() *registries {
	return &registries{draft: registry{map[reflect.Type]registration{}, map[uint64]*Plan{}, map[string][]*Plan{}, map[string]error{}, map[error]string{}}}
}

func (rs *registries) Load() *registry {
	if r := rs.published.Load(); r != nil {
		return r
	}
	return rs.publish()
}

// publish adds the builtins as late as it can, so that the program may give one of them a codec.
func (rs *registries) publish() *registry {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.published.Load(); r != nil {
		return r
	}
	d := &rs.draft
	if !rs.hasBuiltins {
		rs.hasBuiltins = true
		d.addBuiltins()
	}
	r := &registry{maps.Clone(d.byType), maps.Clone(d.byID), maps.Clone(d.byName), maps.Clone(d.sentinels), maps.Clone(d.keys)}
	rs.published.Store(r)
	return r
}

func (rs *registries) update(change func(*registry)) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	change(&rs.draft)
	rs.published.Store(nil)
}

func (r *registry) addBuiltins() {
	for _, t := range basicTypes {
		r.add(t)
		r.add(reflect.SliceOf(t))
	}
	for _, v := range append(standIns(), []any{}, map[string]any{}, &origin{}) {
		r.add(reflect.TypeOf(v))
	}
	r.addStandard()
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

// RegisterType lets interfaces hold values of t, and pointers to them. Those of
// addBuiltins need no call. It fails if t cannot be copied.
func RegisterType(t reflect.Type) error {
	if t.Kind() == reflect.Interface {
		return fmt.Errorf("%v is an interface: register the concrete types that it will hold", t)
	}
	registered.update(func(r *registry) {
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
	registered.update(func(r *registry) {
		key := sentinel.Error()
		for n := 2; r.sentinels[key] != nil && r.sentinels[key] != sentinel; n++ { //nolint:errorlint // identity is meant
			key = fmt.Sprintf("%s#%d", sentinel.Error(), n)
		}
		r.sentinels[key] = sentinel
		if _, ok := r.keys[sentinel]; !ok { // a standard one has two keys, since format 1 knew it by its text
			r.keys[sentinel] = key
		}
	})
	return nil
}

// Fingerprint sums up the registered types, errors and codecs, for comparison between processes.
func Fingerprint() (sum uint64) {
	r := registered.Load()
	for id := range r.byID {
		sum += id
	}
	for key := range r.sentinels {
		sum += hashOf([]byte(key))
	}
	for _, c := range allCodecs() {
		sum += hashOf([]byte("codec " + typeName(c.pointer)))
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
