package object

// hotTable is the dense table of the collection that last got a message. A copy
// in the PE saves two loads in a chain that every message waits for.
type hotTable struct {
	id    ID
	first uint64
	dense []*Chare
}

func (t *hotTable) find(key uint64) *Chare {
	if i := key - t.first; i < uint64(len(t.dense)) {
		return t.dense[i]
	}
	return nil
}

// findHere returns a chare that is on this PE, if it is quick to find.
func (pe *PE) findHere(id ID, key uint64) *Chare {
	if id == pe.singles.id {
		if slot := pe.singles.slots.get(key); slot != nil {
			return slot.chare
		}
	} else if c := pe.recent[id.recent()]; c != nil && c.ID == id {
		pe.hot = hotTable{id, c.first, c.dense}
		return c.find(key)
	}
	return nil
}

// shortcuts remembers where some chares of other PEs were last sent to. Like any
// guess, one that is stale costs a forwarded message and no more.
type shortcuts [64]shortcut

type shortcut struct {
	tag, key uint64 // the ID plus one, so that the zero shortcut is of no Ref
	to       int
}

func (t *shortcuts) of(r Ref) *shortcut { return &t[(r.Key+uint64(r.ID)*13)%uint64(len(t))] }

func (s *shortcut) leadsTo(r Ref) bool { return s.tag == uint64(r.ID)+1 && s.key == r.Key }

func (t *shortcuts) put(r Ref, to int) { *t.of(r) = shortcut{uint64(r.ID) + 1, r.Key, to} }

func (t *shortcuts) drop(r Ref) {
	if s := t.of(r); s.leadsTo(r) {
		s.tag = 0
	}
}
