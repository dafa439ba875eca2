package sched

import (
	"encoding/binary"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
)

// A covered record has a flag in its header. Its token is that of the last mark before it in its
// batch or queue, so that a stream of them costs one mark.

// tokenBytes is the size of a token's wire form: its scope, its weight and the scopes around.
func (t Token) tokenBytes() int { return (2 + len(t.scope.outer)) * wordBytes }

func (t Token) markBytes() int { return wordBytes + t.tokenBytes() }

// Append appends the wire form of t, which takes its place. That is whole words, and none if t is zero.
func (t Token) Append(b []byte) []byte {
	if t.scope == nil {
		return b
	}
	b = binary.LittleEndian.AppendUint64(b, uint64(t.scope.id))
	b = binary.LittleEndian.AppendUint64(b, t.weight)
	return append(b, raw.Bytes(t.scope.outer)...)
}

// OpenToken is the inverse of [Token.Append]. Without any bytes, the token is zero.
func (p *PE) OpenToken(b []byte) (t Token, rest []byte) {
	if len(b) == 0 {
		return Token{}, nil
	}
	return p.scopes.open(b)
}

// mark has the covered records that follow in w be tokens like t. There must be room.
func (w *Writer) mark(t Token) {
	w.marked = t.weight
	body := w.frame(Head(kindMark, 0)|isCovered, t.tokenBytes())
	PutWord(body, 0, uint64(t.scope.id))
	PutWord(body, 1, t.weight)
	for i, id := range t.scope.outer {
		PutWord(body, 2+i, uint64(id))
	}
}

// lastMark returns the last mark of a batch, or else the one that came before the batch.
func lastMark(batch, before []byte) []byte {
	for h, body, rest, ok := cut(batch); ok; h, body, rest, ok = cut(rest) {
		if h.kind() == kindMark {
			before = batch[:span(len(body))]
		}
		batch = rest
	}
	return before
}

// scopeTable finds a PE's Scopes.
type scopeTable struct {
	begun  map[scopeID]*Scope // whose home this is
	serial uint64
	recent [scopeSlots]*Scope
	mask   uint64 // of the slots that are used
}

func (id scopeID) hash() uint64 { return uint64(id>>scopeSerialShift) + 7*uint64(id.home()) }

// name gives a new scope of this PE its ID.
func (all *scopeTable) name(s *Scope, home int) {
	for s.id == 0 || all.begun[s.id] != nil { // the serial number wraps
		all.serial++
		s.id = scopeID(all.serial<<scopeSerialShift | uint64(len(s.outer)<<scopeDepthShift|home))
	}
	mapx.Put(&all.begun, s.id, s)
	*all.slot(s.id) = s
}

func (all *scopeTable) slot(id scopeID) **Scope {
	return &all.recent[id.hash()&all.mask%scopeSlots]
}

// find returns a Scope for an ID, and on its home the very one that was begun. outer is the bytes of Scope.outer.
func (all *scopeTable) find(id scopeID, outer []byte) *Scope {
	slot := all.slot(id)
	if s := *slot; s != nil && s.id == id {
		return s
	}
	*slot = all.begun[id]
	if *slot == nil {
		*slot = &Scope{id: id, outer: make([]scopeID, id.depth()), table: all}
		copy(raw.Bytes((*slot).outer), outer)
	}
	return *slot
}

func (all *scopeTable) open(b []byte) (t Token, rest []byte) {
	id := scopeID(Word(b, 0))
	end := (2 + id.depth()) * wordBytes
	return Token{all.find(id, b[2*wordBytes:end]), Word(b, 1)}, b[end:]
}

// openMark returns the token of a mark, which is zero if that is malformed.
func (all *scopeTable) openMark(body []byte) (t Token) {
	if len(body) >= wordBytes && len(body) == (2+scopeID(Word(body, 0)).depth())*wordBytes {
		t, _ = all.open(body)
	}
	return t
}

// startsCovered reports whether the next record is a mark or is covered.
func (c *Cursor) startsCovered() bool {
	return len(c.Data)-c.At >= wordBytes && c.next()&isCovered != 0
}

// next returns the header of the next record, which must be there.
func (c *Cursor) next() Header { return raw.Load[Header](raw.Span(c.Data, c.At, wordBytes)) }

// takeMark moves past a mark, and reports false if that is malformed.
func (p *PE) takeMark(from *Cursor) bool {
	rest := from.rest()
	if s := p.visit.scope; s != nil && len(rest) >= p.visit.markBytes && scopeID(Word(rest, 1)) == s.id {
		from.token = Token{s, Word(rest, 2)}
		from.At += p.visit.markBytes
		return true
	}
	_, body, rest, ok := cut(rest)
	from.token = p.scopes.openMark(body)
	from.At = len(from.Data) - len(rest)
	return ok
}

// runCovered is runFront for a batch that startsCovered.
func (p *PE) runCovered(from *Cursor) bool {
	for from.next().kind() == kindMark {
		if !p.takeMark(from) {
			p.queue.malformed()
			return false
		}
		if !from.startsCovered() {
			return true
		}
	}
	t, before := from.token, p.received
	if t.scope == nil {
		p.queue.malformed()
		return false
	}
	p.Resume(t.Part(0))
	from.Flags = isCovered
	ok := p.runRecordsOf(from)
	from.Flags = 0
	p.Resume(t.Part(p.received - before))
	return ok
}

// beginCovered is begin for a covered message, in a Writer that has room for a mark too.
func (p *PE) beginCovered(w *Writer, h Header, n int) []byte {
	if w.marked != p.visit.weight {
		w.mark(p.visit.Token)
	}
	p.visit.made++
	return p.begin(w, h|isCovered, n)
}

// covers reports whether a message that is sent now is covered. The scheduler's own never are.
func (p *PE) covers(h Header) bool { return p.visit.scope != nil && h.kind() >= FirstObjectKind }
