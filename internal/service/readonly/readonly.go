// Package readonly is values that every process has one copy of.
//
// A new value goes to PE 0, which numbers it, so that every process ends with the same one. PE 0
// sends it to every PE, and a roll call tells the setter when all have it.
package readonly

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

var registered struct {
	sync.Mutex
	plans Declared
}

// Register returns the number of a new readonly, from 1.
func Register(p *codec.Plan, item registry.Item) int {
	if err := p.Err(); err != nil {
		panic(fmt.Errorf("chare: a Readonly's value cannot travel: %w", err))
	}
	registered.Lock()
	defer registered.Unlock()
	item.Symbol += " " + p.Name() // unnamed structs differ only in this
	registry.Enlist(item)
	registered.plans = append(registered.plans, p)
	return len(registered.plans)
}

// Declared is the types of a job's readonlies, in the order of their numbers.
type Declared []*codec.Plan

// Registered returns those that are registered so far.
func Registered() Declared {
	registered.Lock()
	defer registered.Unlock()
	return slices.Clone(registered.plans)
}

// Fingerprint is the same in processes that declared the same types.
func (d Declared) Fingerprint() uint64 {
	var hashes []uint64
	for _, plan := range d {
		hashes = append(hashes, plan.Hash)
	}
	return registry.Hash(fmt.Sprint(hashes))
}

// Store is a process's copies. Its PEs share it.
type Store struct {
	plans  Declared
	slots  []slot
	byType map[string][]int // the places in plans, from the first Load
}

type slot struct {
	mu    sync.Mutex // between the PEs that store a value
	value atomic.Pointer[Value]
}

// Value is one setting of a readonly. Whoever first reads it in a process decodes it, under Once.
type Value struct {
	version uint64
	Wire    []byte
	Once    sync.Once
	Decoded raw.Pointer
}

// NewStore returns one in which nothing is set.
func (d Declared) NewStore() *Store { return &Store{plans: d, slots: make([]slot, len(d))} }

const (
	labelSet uint16 = iota // to PE 0
	labelStore
	labelStored
)

// Service is one PE's part in readonlies.
type Service struct {
	pe       *object.PE
	kind     message.Kind
	store    *Store
	stored   message.RollCalls
	versions uint64 // on PE 0: the settings so far
}

// setting comes before a new value.
type setting struct {
	Number  int64
	Version uint64
	Done    ident.Ref // the setter's future
}

// New adds the service to a PE.
func New(pe *object.PE, kind message.Kind, store *Store) *Service {
	s := &Service{pe: pe, kind: kind, store: store}
	s.stored = message.RollCalls{Port: pe.Port(), Kind: kind, Label: labelStored, Done: s.tellSetter}
	pe.Port().Handle(kind, message.ByLabel([]message.Handler{labelSet: s.onSet, labelStore: s.onStore, labelStored: s.stored.Receive}))
	return s
}

func (s *Service) slot(number int) *slot {
	switch {
	case number == 0:
		s.pe.Sched().Abortf("a Readonly must come from NewReadonly")
	case number > len(s.store.slots):
		s.pe.Sched().Abortf("this Readonly was made after the job began; call NewReadonly before Main")
	}
	return &s.store.slots[number-1]
}

// Get returns the latest value, or nil if there has been none.
func (s *Service) Get(number int) *Value { return s.slot(number).value.Load() }

// Set returns when every process has the encoded value.
func (s *Service) Set(c *object.Context, number int, wire []byte) {
	c.MayWait("Readonly.Set")
	s.slot(number)
	done := c.NewFuture()
	message.Send(s.pe.Port(), message.Envelope{To: 0, Kind: s.kind, Label: labelSet}, setting{Number: int64(number), Done: done}, wire)
	c.Await(done, "Readonly.Set")
}

func (s *Service) onSet(m message.Message) {
	h, wire := raw.Open[setting](m.Body)
	s.versions++
	h.Version = s.versions
	message.Send(s.pe.Port(), message.Envelope{To: message.EveryPE, Kind: s.kind, Label: labelStore}, h, wire)
}

func (s *Service) onStore(m message.Message) {
	h, wire := raw.Open[setting](m.Body)
	slot := s.slot(int(h.Number))
	slot.mu.Lock()
	if old := slot.value.Load(); old == nil || old.version < h.Version {
		slot.value.Store(&Value{version: h.Version, Wire: bytes.Clone(wire)})
	}
	slot.mu.Unlock()
	s.stored.Answer(message.RollCall{ID: h.Done.ID, N: h.Done.Key, Root: int64(h.Done.ID.Creator())}, 0)
}

func (s *Service) tellSetter(call message.RollCall, _ uint64) {
	s.pe.Fill(ident.Ref{ID: call.ID, Key: call.N}, nil)
}

// Save writes a record for each readonly that is set.
func (s *Store) Save(w *saved.Writer) {
	for i, plan := range s.plans {
		head := saved.Readonly{Type: plan.Name(), Number: i}
		switch v := s.slots[i].value.Load(); {
		case v == nil:
			continue
		case v.Decoded.At != nil:
			w.Announce(checkpoint.Value{Plan: plan, At: v.Decoded})
		default:
			w.AnnounceWire(plan, v.Wire)
		}
		w.List("readonly", plan, saved.Write(w, saved.KindReadonly, ident.Ref{}, &head))
	}
}

// Load reads one such record.
func (s *Store) Load(r *saved.Reader) {
	i, err := s.find(r.Succession, saved.ReadHead[saved.Readonly](r))
	if r.Check(err) {
		s.slots[i].value.Store(&Value{Wire: r.Wire(s.plans[i])})
	}
}

func (s *Store) find(since *saved.Succession, head saved.Readonly) (int, error) {
	if !since.Format1() {
		now, err := since.Numbered(registry.Readonly, head.Number)
		return now.Number, err
	}
	// Format 1 knows a readonly by its place among those of its type. Only for an unnamed type does
	// its number count: that name changes with its fields.
	if s.byType == nil {
		s.byType = map[string][]int{}
		for i, plan := range s.plans {
			s.byType[plan.Name()] = append(s.byType[plan.Name()], i)
		}
	}
	alike := s.byType[head.Type]
	if head.Nth >= 0 && head.Nth < len(alike) {
		return alike[head.Nth], nil
	}
	if i := head.Number; i >= 0 && i < len(s.plans) && s.plans[i].Type.Name() == "" && len(alike) == 0 {
		return i, nil
	}
	return 0, fmt.Errorf("it has a Readonly[%s] that this program does not declare", head.Type)
}
