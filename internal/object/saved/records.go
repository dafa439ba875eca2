// Package saved has the records of a checkpoint, as docs/checkpoint-format.md lists them, and
// the means to write and read one. Whoever owns some state saves it, in these types.
//
// Every later release must read them: a field may be added, but no type or field may be renamed or
// removed. A record is one of these types, followed by the program's values that it announces, in
// the order of its fields. Each PE writes one part.
package saved

import (
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// The kinds of record. The first four are in part 0.
const (
	KindRun           uint32 = iota + 1 // Run
	KindRoot                            // the body's value alone
	KindReadonly                        // Readonly, then its value
	KindCollection                      // Collection; an array comes after the one it is bound to
	KindLedger                          // Ledger, of a collection
	KindSection                         // Ledger; the index is the section's number
	KindGuests                          // empty; the index counts inserts that await DoneInserting
	KindElement                         // Chare, then its state; also a group's member
	KindDeadGuest                       // Chare, of an element destroyed before it was admitted
	KindSingle                          // Chare, then its state
	KindRemains                         // []Legacy, of a key that has an element
	KindRemainsAtHome                   // []Legacy, of a key without one
	KindMessage                         // Message, for an absent element
	KindFuture                          // Future
	KindTimer                           // Timer
)

// Run has the counters that go on after a restart, and says what the other records' names mean.
type Run struct {
	Epoch, Origin               uint64
	LastCollection, LastSection uint64 // the highest serial numbers in use
	FutureEpochs                uint64 // how many epochs, back from this one, have had their futures saved

	Roster []Registered // not in format 1
	Build  string       // of the program, if the roster needs it

	Creators []Creator // not in format 1
}

// Creator says which serial numbers a PE gives its next collections.
type Creator struct {
	PE      int
	Last    uint64
	Resting map[uint64]uint64 // those that it skips, each until it has made so many more
}

// Registered is the format's name for a registry.Item.
type Registered struct {
	Kind, Name               string
	Number                   int
	Of, Called, Symbol, Mark string
	Detail                   uint64
	Former                   []string
}

// Readonly announces the value of one.
type Readonly struct {
	Type   string
	Nth    int // in format 1, among those of its type
	Number int // among all
}

// Collection describes an array or a group, with its log of broadcasts.
type Collection struct {
	Type             string
	Shape            ident.Shape
	BoundTo          ident.ID
	Placement        ident.Placement
	PlacementFunc    string // in format 1
	Sparse, Balanced bool
	OnDemand         string // the entry that makes its elements, if messages do
	InsertEpoch      uint64
	FirstCast        uint64
	Casts            []Cast
	BalanceTag       int64
}

// Cast is an entry of the log. It announces an argument if it has an entry.
type Cast struct {
	Entry     string
	Spent     bool // every element has had it
	Mark      uint64
	Admission bool
	Epoch     uint64
	Joins     []Count
	Priority  int64
	End       bool // of the collection
}

// Count is a place in a stream of reductions.
type Count struct {
	Section uint64
	Tag     int64
	Next    uint64
}

// Weight is the low word, then the high.
type Weight = [2]uint64

// Ledger is the root's account of the reductions of a collection or a section.
type Ledger struct {
	Total    Weight
	Streams  []Stream
	Marks    []uint64 // of a collection
	Members  []uint64 // of a section
	Partials []Partial

	Mixed []ident.Ref // in place of Members, if they are of several collections
	Lost  bool        // a restart has taken a member of the section from its group
}

// Stream is a ledger's account of one stream.
type Stream struct {
	At      Count
	Owed    Weight
	Changes map[uint64]Weight
}

// Partial is a reduction under way, or one contribution to it.
type Partial struct {
	At      Count
	Weight  Weight
	Members int
	Reducer reducer.Name
	To      ident.Callback
	ToEntry string // "" for a future
	Lost    string // the reducer, for messages, if that future was not saved
	Words   []uint64
	Values  int // how many it announces

	// A future has no entry to give the type, so its values are in wire form, and are not announced.
	Op    []byte // describes the reducer
	Wires [][]byte
}

// Chare is all that a chare has beside its state. Each object.Part fills its own fields.
type Chare struct {
	Type          string // of a single chare
	Cursor, Count uint64
	Weight        Weight
	Load          float64
	Counts        []Count
	Guest         bool
	GuestEpoch    uint64
	Deferred      []Partial // with no Members, it only takes its turn
	Resume        string    // the entry given to AtSync
	Channels      []Channel
	Held          []Message
	Unread        map[string][]uint64 // buffers with a direct put that awaits Ready, and their channels
	Loop          *Loop
}

// Loop is an element's place in Iterate.
type Loop struct {
	Step  string // the entry; "" once the loop has ended
	Done  ident.Callback
	Begun int  // iterations
	Held  bool // the last of those is among the held messages
}

// Channel is one chare's end of a channel.
type Channel struct {
	Peer           ident.Ref
	Tag            int64
	Sent, Received uint64
	Buffer         map[uint64]ChannelValue
	Closing        ChannelClosing
}

// ChannelClosing is how far an end has come in closing. It is zero until either end closes or is gone.
type ChannelClosing struct {
	Closed     bool   // the program has closed this end, and has not made it again
	Unanswered bool   // the peer has yet to answer this end's notice of closing
	Unmatched  uint64 // how many times it has closed, beyond the peer's notices
	PeerClosed bool   // the peer's notice has come
	PeerGone   bool   // the peer has been destroyed, and nothing inherits its end
	Bounced    bool   // this end's notice has found no peer
	KnowsLast  bool
	Last       uint64 // the number after the peer's last value
}

// ChannelValue is a value that waits in a channel or a future. It is portable unless
// the process had never met its type. Then it is in wire form.
type ChannelValue struct {
	Portable []byte
	Type     uint64
	Wire     []byte
}

// Future is one that has not been read.
type Future struct {
	Type     uint64 // the hash of its value's plan; 0 for the runtime's own
	TypeName string
	Filled   bool
	Value    ChannelValue
	Lost     string // why a value that has come could not be saved
	Then     ident.Callback
}

// Timer is one that is pending.
type Timer struct {
	Left int64 // nanoseconds
	To   ident.Callback
}

// Message announces its argument, unless its entry is the runtime's own.
type Message struct {
	Entry    string
	Reply    ident.Ref
	Priority int64
	Personal bool     // a held one that the next element at the index does not inherit
	Words    []uint64 // the runtime's argument
	Value    ChannelValue
}

// Legacy is the format's name for the remains of a destroyed element, which the next one at its
// index inherits. Legacy.Chare and Chare.Legacy convert it.
type Legacy struct {
	Array    ident.ID
	Counts   []Count
	Channels []Channel
}
