package sched

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/broadcast"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
)

// course says which processes a multicast goes through. Each has a place: the root first, then the rest of the
// audience's, then the bystanders'.
type course struct {
	root, nodes int
	audience    processSet // nil for all
	only        processSet // the PEs that get it; nil for all
}

// openRoot reads the kindRoot record that starts a multicast, and reports false if it is malformed.
func (n *Node) openRoot(batch []byte) (c course, label uint16, rest []byte, ok bool) {
	h, body, rest, ok := cut(batch)
	if !ok || len(body) < wordBytes || Word(body, 0) >= uint64(n.cfg.Nodes) {
		return c, 0, nil, false
	}
	c = course{root: int(Word(body, 0)), nodes: n.cfg.Nodes}
	switch sets, words := processSet(raw.Elements[uint64](body[wordBytes:])), setWords(c.nodes); len(sets) {
	case 0:
	case words:
		c.audience = sets
	case words + setWords(n.pes):
		c.audience, c.only = sets[:words], sets[words:]
	default:
		return c, 0, nil, false
	}
	return c, h.label(), rest, c.audience == nil || c.audience.has(c.root)
}

// counts returns how many places are the audience's, and how many there are.
func (c *course) counts() (inside, all int) {
	if c.audience == nil {
		return c.nodes, c.nodes
	}
	inside = c.audience.below(c.nodes)
	if c.only != nil {
		return inside, inside
	}
	return inside, c.nodes
}

func (c *course) placeOf(rank, inside int) int {
	switch s := c.audience; {
	case s == nil:
		return (rank - c.root + inside) % inside
	case s.has(rank):
		return (s.below(rank) - s.below(c.root) + inside) % inside
	default:
		return inside + rank - s.below(rank)
	}
}

func (c *course) rankAt(place, inside int) int {
	switch s := c.audience; {
	case s == nil:
		return (place + c.root) % inside
	case place < inside:
		return s.nth((place+s.below(c.root))%inside, true)
	default:
		return s.nth(place-inside, false)
	}
}

// appendChildren is [broadcast.Tree.AppendChildren] by places. A parent always comes before its children, so
// those of the audience have no bystander above them.
func (c *course) appendChildren(dst []int, tree broadcast.Tree, self int) []int {
	if c.audience == nil {
		return tree.AppendChildren(dst, self, c.root, c.nodes)
	}
	inside, all := c.counts()
	i := len(dst)
	for dst = tree.AppendChildren(dst, c.placeOf(self, inside), 0, all); i < len(dst); i++ {
		dst[i] = c.rankAt(dst[i], inside)
	}
	return dst
}

// multicast passes on a batch that starts with a kindRoot, and gives it to this process's PEs.
func (r *router) multicast(b bufferedBatch) {
	cfg, data := &r.node.cfg, b.buf.Bytes()
	defer r.cache.Put(b.buf)
	c, label, rest, ok := r.node.openRoot(data)
	if !ok {
		r.failMalformed()
		return
	}
	if c.audience != nil {
		r.bystanding = !c.audience.has(cfg.Rank)
	}
	switch front := len(data) - len(rest); {
	case label&labelPiece != 0:
		r.takePiece(b, &c, front)
		return
	case c.root == cfg.Rank && (label == labelSpread || cfg.Sizes.inPieces(len(rest))) && c.hasRoomForTrees():
		r.sendInPieces(b, &c, front)
	default:
		r.children = c.appendChildren(r.children[:0], cfg.Tree, cfg.Rank)
		r.sendToChildren(b)
	}
	r.giveToLanes(b, &c, rest)
}

func (r *router) failMalformed() {
	r.node.Fail(fmt.Errorf("process %d got a malformed broadcast", r.node.cfg.Rank))
}

func (r *router) sendToChildren(b bufferedBatch) {
	data, lane := b.buf.Bytes(), laneAll|priorityFlag(b.priorities)
	for _, child := range r.children {
		r.batches++
		if len(data) <= slotBytes {
			r.port.Send(child, lane, data)
		} else {
			b.buf.Retain()
			r.port.SendBuffer(child, lane, b.buf)
		}
	}
}

// giveToLanes gives a whole multicast to the PEs here that it is for. One counted buffer serves them all.
func (r *router) giveToLanes(b bufferedBatch, c *course, records []byte) {
	cfg, data := &r.node.cfg, b.buf.Bytes()
	for _, p := range r.node.lanes {
		switch {
		case c.only != nil && !c.only.has(p.id):
		case cfg.Unbatched:
			r.port.Send(cfg.Rank, p.lane|priorityFlag(b.priorities), data)
		case len(data) <= slotBytes:
			r.deliverCopy(p, records, b.priorities)
		default:
			b.buf.Retain()
			r.deliver(p, b)
		}
	}
}
