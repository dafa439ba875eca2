package collective

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// way says whom a letter goes to. Those of one way from one PE are received in the order sent.
type way uint16

const (
	toOne  way = iota
	toNear     // from a head to the other PEs of its process
	toAll
	ways
)

const _ = labelDirect - uint16(ways)

// letterHeader starts a letter. With it, 24 bytes of data still fit a cache line.
type letterHeader struct {
	Team   uint64
	Stamp  stamp
	Serial uint64 // the sender, above its count of such letters
}

// stamp has the low half of a round's number, above the sign of its calls.
type stamp uint64

func (s stamp) round() uint32 { return uint32(s >> 32) }

// since returns how many rounds that one is after some other, which is not far off.
func (s stamp) since(round uint64) int32 { return int32(s.round() - uint32(round)) }

func serialOf(from int32, n uint32) uint64 { return uint64(from)<<32 | uint64(n) }

type letterName struct {
	way    way
	serial uint64
}

func (n letterName) sender() int { return int(n.serial >> 32) }

// letter is one that came before the agent asked for it.
type letter struct {
	stamp  stamp
	data   []byte
	parcel sched.Parcel // holds large data where it came
}

// mailbox is a team's letters.
type mailbox struct {
	counts    []count // by position; empty until the first letter
	audiences [ways]*sched.Audience
	letters   map[letterName]letter
	taken     letter // the last of those that the agent was given

	awaiting  bool
	awaited   letterName
	unwinding bool
}

// count numbers the letters to a PE and from it. Those to many are counted at the sender's own position.
type count struct{ sent, received [ways]uint32 }

func (t *team) countAt(position int) *count {
	if len(t.counts) == 0 {
		t.counts = append(t.counts, make([]count, len(t.pes))...)
	}
	return &t.counts[position]
}

// send sends head and then tail, at once, since others wait for that. to is this PE's position unless the way is toOne.
func (t *team) send(w way, to int, head, tail []byte) {
	s, sent := t.s, &t.countAt(to).sent[w]
	h := letterHeader{t.name, t.stamp, serialOf(t.pes[t.me], *sent)}
	*sent++
	envelope := message.Envelope{To: int(t.pes[to]), Kind: s.kind, Label: t.label(w)}
	if w == toOne && !s.s.Covered() {
		message.SendNow(s.pe.Port(), envelope, h, head, tail)
		return
	}
	if w != toOne {
		envelope.To = t.address(w)
	}
	s.s.Aside(func() { message.SendNow(s.pe.Port(), envelope, h, head, tail) }) // a Finish waits for the methods
	s.s.Addressing(nil)
}

func (t *team) label(w way) uint16 {
	if t.direct {
		return uint16(w) | labelDirect
	}
	return uint16(w)
}

// address returns the destination of a letter to many, and gives the PE its audience.
func (t *team) address(w way) (to int) {
	others := t.pes
	if w == toNear {
		others = others[t.near.first:][:t.near.n]
	}
	if len(others) == 2 {
		return int(others[0] + others[1] - t.pes[t.me])
	}
	if t.audiences[w] == nil {
		t.audiences[w] = t.s.onlyTo(others, t.pes[t.me])
		if w == toAll {
			t.audiences[w] = t.audiences[w].Spread()
		}
	}
	t.s.s.Addressing(t.audiences[w])
	return message.EveryPE
}

// receive returns the next letter from a position, which is valid until the next one is asked for.
func (t *team) receive(w way, from int) []byte {
	received := &t.countAt(from).received[w]
	name := letterName{w, serialOf(t.pes[from], *received)}
	*received++
	t.release()
	if len(t.letters) > 0 {
		if l, ok := t.letters[name]; ok && t.isCurrent(l.stamp) {
			delete(t.letters, name)
			t.taken = l
			return l.data
		}
	}
	expected := letterHeader{t.name, t.stamp, name.serial}
	if data, ok := t.s.s.ReceiveInPlace(int(t.pes[from]), sched.Head(t.s.kind, t.label(w)), raw.BytesOf(&expected)); ok {
		return data
	}
	t.awaiting, t.awaited = true, name
	if t.direct {
		t.watchWait()
	}
	data := t.agent.Wait(t.calls[0].Kind.String())
	if t.cancelled {
		t.unwinding = true
		panic(cancellation(data))
	}
	return data
}

// isCurrent reports whether a letter is of the round that is running. A poll has seen to that for its own.
func (t *team) isCurrent(s stamp) bool { return !t.direct || s == t.stamp }

func (s *Service) onLetter(m message.Message) {
	h, data := raw.View[letterHeader](m.Body), m.Body[raw.SizeOf[letterHeader]():]
	t, direct := s.recent, m.Label&labelDirect != 0
	if t == nil || t.name != h.Team {
		if direct && !s.mayStand(h.Team) {
			return
		}
		t = s.team(h.Team)
		s.recent = t
	}
	name := letterName{way(m.Label &^ labelDirect), h.Serial}
	if t.awaiting && name == t.awaited && t.isCurrent(h.Stamp) {
		t.awaiting = false
		t.agent.Wake(data)
		return
	}
	parcel, kept := s.s.Keep(data)
	if !kept {
		data = s.wires.Clone(data)
	}
	mapx.Put(&t.letters, name, letter{h.Stamp, data, parcel})
	if t.stands {
		t.checkLetter(h.Stamp)
	}
}

// release frees the letter that the agent was last given.
func (t *team) release() {
	if t.taken.data != nil {
		t.freeTaken()
	}
}

func (t *team) freeTaken() {
	if l := &t.taken; l.parcel.Data != nil {
		t.s.s.Drop(&l.parcel)
	} else {
		t.s.wires.Put(l.data)
	}
	t.taken = letter{}
}

func (t *team) emptyMailbox() {
	t.release()
	for _, t.taken = range t.letters {
		t.release()
	}
	clear(t.letters)
}
