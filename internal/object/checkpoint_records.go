package object

import (
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
)

// These are the records of a checkpoint, as docs/checkpoint-format.md lists them. Every later
// release must read them: a field may be added, but no type or field may be renamed or removed.
//
// A record is one of these types, followed by the user's values that it announces, in the order of
// its fields. Each PE writes one part.

// The kinds of record. The first four are in part 0.
const (
	recordRun        uint32 = iota + 1 // savedRun
	recordRoot                         // the body's value alone
	recordReadonly                     // savedReadonly, then its value
	recordCollection                   // savedCollection; an array comes after the one it is bound to
	recordLedger                       // savedLedger, of a collection
	recordSection                      // savedLedger; the index is the section's number
	recordGuests                       // empty; the index counts inserts that await DoneInserting
	recordElement                      // savedChare, then its state; also a group's member
	recordGhost                        // savedChare, of an element destroyed before it was admitted
	recordSingle                       // savedChare, then its state
	recordLegacy                       // []savedLegacy, of a key that has an element
	recordVacancy                      // []savedLegacy, of a key that has none
	recordMessage                      // savedMessage, for an absent element
)

type savedRun struct {
	Epoch, Origin               uint64
	LastCollection, LastSection uint64 // serial numbers
}

type savedReadonly struct {
	Type   string
	Nth    int // among those of its type
	Number int // among all
}

type savedCollection struct {
	Type             string
	Shape            Shape
	BoundTo          ID
	Placement        Placement
	PlacementFunc    string
	Sparse, Balanced bool
	InsertEpoch      uint64
	FirstCast        uint64
	Casts            []savedCast
}

// savedCast announces an argument if it has an entry.
type savedCast struct {
	Entry     string
	Spent     bool // every element has had it
	Mark      uint64
	Admission bool
	Epoch     uint64
	Joins     []savedCount
}

type savedCount struct {
	Section uint64
	Tag     int64
	Next    uint64
}

// savedWeight is the low word, then the high.
type savedWeight = [2]uint64

type savedLedger struct {
	Total    savedWeight
	Streams  []savedStream
	Marks    []uint64 // of a collection
	Members  []uint64 // of a section
	Partials []savedPartial
}

type savedStream struct {
	At      savedCount
	Owed    savedWeight
	Changes map[uint64]savedWeight
}

// savedPartial is a reduction under way, or one contribution to it.
type savedPartial struct {
	At      savedCount
	Weight  savedWeight
	Members int
	Reducer reducer.Name
	To      Callback
	ToEntry string // "" for a future, which is not saved, so that its values are not either
	Lost    string // then the reducer, for messages
	Words   []uint64
	Values  int // how many it announces
}

type savedChare struct {
	Type          string // of a single chare
	Cursor, Count uint64
	Weight        savedWeight
	Load          float64
	Counts        []savedCount
	Guest         bool
	GuestEpoch    uint64
	Deferred      []savedPartial // with no Members, it only takes its turn
	Resume        string         // the entry given to AtSync
	Channels      []savedChannel
	Held          []savedMessage
}

type savedChannel struct {
	Peer           Ref
	Tag            int64
	Sent, Received uint64
	Buffer         map[uint64]savedChannelValue
}

// savedChannelValue is portable unless the process had never met its type. Then it is in wire form.
type savedChannelValue struct {
	Portable []byte
	Type     uint64
	Wire     []byte
}

// savedMessage announces its argument, unless its entry is the runtime's own.
type savedMessage struct {
	Entry    string
	Reply    Ref
	Priority int64
	Words    []uint64 // the runtime's argument
	Value    savedChannelValue
}

type savedLegacy struct {
	Array    ID
	Counts   []savedCount
	Channels []savedChannel
}
