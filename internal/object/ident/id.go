// Package ident has the values that name chares, collections, futures and entries.
// They hold no pointers, travel in messages, and are saved in checkpoints, so their
// fields and layouts are fixed.
package ident

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/base/slots"
)

// ID names a collection, or the single chares or futures that one PE made in one run.
//
//	bits  0-20  a collection's serial number, or the run's epoch
//	bits 21-40  the PE that made it
//	bits 41-43  its class; 0 only in the zero ID
//
// A message has the sender's PE in the bits above.
type ID uint64

const (
	creatorShift = 21
	classShift   = 41

	// IDBits is how many of an ID's bits are in use.
	IDBits = 44
	// MaxSerial is the highest serial number or epoch.
	MaxSerial = 1<<creatorShift - 1
)

// A constant that is negative here does not compile.
const (
	_ = uint(1<<(classShift-creatorShift) - options.MaxPEs) // an ID can name every PE
	_ = uint(1<<(64-IDBits) - options.MaxPEs)               // and a message every sender
	_ = uint(1<<(IDBits-classShift) - classes)
	_ = uint(1<<(64-sectionShift) - options.MaxPEs)
)

// Class says what an ID names.
type Class uint8

// The classes. The last three are collections.
const (
	ClassSingle Class = iota + 1
	ClassFuture
	ClassArray
	ClassGroup
	ClassNodeGroup
	classes
)

var classNames = [1 << (IDBits - classShift)]string{
	ClassSingle: "single chare", ClassFuture: "future", ClassArray: "array", ClassGroup: "group", ClassNodeGroup: "node group",
}

func (c Class) String() string { return classNames[int(c)%len(classNames)] }

// MakeID puts an ID together.
func MakeID(c Class, creator int, serial uint64) ID {
	return ID(c)<<classShift | ID(creator)<<creatorShift | ID(serial)
}

// Class returns what id names.
func (id ID) Class() Class { return Class(id >> classShift) }

// Creator returns the PE that made id, perhaps in an earlier run with more PEs.
func (id ID) Creator() int { return int(id>>creatorShift) & (1<<(classShift-creatorShift) - 1) }

// Serial returns a collection's serial number, or else the run's epoch.
func (id ID) Serial() uint64 { return uint64(id & MaxSerial) }

// Ref names a chare or a future. An element's key is its row-major position.
type Ref struct {
	ID  ID
	Key uint64
}

// IsSingle reports whether a chare is in no collection.
func (r Ref) IsSingle() bool { return r.ID.Class() == ClassSingle }

// InArray reports whether a chare is an element of an array.
func (r Ref) InArray() bool { return r.ID.Class() == ClassArray }

// InGroup reports whether a chare is a member of a group or a node group.
func (r Ref) InGroup() bool { return r.ID.Class() >= ClassGroup }

// Compare orders Refs by ID, then by key.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.ID, other.ID), cmp.Compare(r.Key, other.Key))
}

// AppendIndex appends what follows the type in a chare's name: [3,4] for an element
// of that shape, and (maker.place) for a single chare. The zero Ref has nothing.
func (r Ref) AppendIndex(b []byte, shape Shape) []byte {
	if r.ID == 0 {
		return b
	}
	if r.IsSingle() {
		b = strconv.AppendInt(append(b, '('), int64(r.ID.Creator()), 10)
		b = strconv.AppendUint(append(b, '.'), slots.Place(r.Key), 10)
		return append(b, ')')
	}
	index := shape.Index(r)
	b = append(b, '[')
	for _, i := range index[:max(shape.dims(), 1)] {
		b = append(strconv.AppendInt(b, int64(i), 10), ',')
	}
	b[len(b)-1] = ']'
	return b
}

// Mixed is the Array of a section whose members are not all in one array or group. It names no collection.
const Mixed = ID(ClassSingle) << classShift

// Section names a fixed set of the indices of arrays and groups.
type Section struct {
	Array  ID     // or group, or Mixed
	Number uint64 // the PE that made it, above a serial number; 0 only in the zero Section
}

const sectionShift = 43

// MakeSection puts a Section together.
func MakeSection(array ID, creator int, serial uint64) Section {
	return Section{array, uint64(creator)<<sectionShift | serial}
}

// Creator returns the PE that made s, perhaps in an earlier run with more PEs.
func (s Section) Creator() int { return int(s.Number >> sectionShift) }

// Serial returns the serial number that its creator gave s.
func (s Section) Serial() uint64 { return s.Number & (1<<sectionShift - 1) }

// Placement says which PE is the home of each index.
type Placement int32

// The built-in placements. The program's own are numbered from FirstCustom.
const (
	Hashed Placement = iota
	Blocks
	RoundRobin
	PerNode
	FirstCustom
)

// Callback says where a value goes. It names its entry by a hash that every build
// agrees on.
type Callback struct {
	Target   Ref    // for a section, the array's ID and the section's number
	Entry    uint64 // the hash, with a mode in the low bits
	Priority int64
}

// The modes of a Callback.
const (
	ModeOne = iota + 1
	ModeAll
	ModeSection
	ModeFuture
	ModeWaiters // the members, which wait for it
	modes

	// ModeMask covers the bits that are clear in an entry's hash.
	ModeMask = 7
)

const _ = uint(ModeMask + 1 - modes)

// Mode returns what sort of target cb has.
func (cb Callback) Mode() int { return int(cb.Entry & ModeMask) }

// EntryHash returns the hash of the entry that cb runs, or 0 if it runs none.
func (cb Callback) EntryHash() uint64 { return cb.Entry &^ ModeMask }

// ErrZero returns the error for the use of a handle that was never assigned.
func ErrZero(handle string) error {
	return fmt.Errorf("use of a zero %s: it was never assigned", handle)
}
