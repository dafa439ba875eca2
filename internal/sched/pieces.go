package sched

import (
	"sync"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A large multicast is cut into pieces, which take turns at going down two binary trees. The second tree is
// the first in reverse, so a process with children in one is a leaf in the other. Each therefore sends as many
// bytes as it gets, and passes a piece on while the next ones come. Bystanders have two trees of their own.

const (
	// labelPiece is that of the kindRoot which starts a piece. A pieceHeader follows that record.
	labelPiece = 1
	// labelSpread is a flag there, for a multicast that is cut up whatever its size.
	labelSpread = 2
	// wholeTo is the most processes, with the root, that a multicast of any size goes to whole.
	wholeTo = 3
)

type pieceHeader struct {
	Serial, Tree  uint64
	Offset, Total uint64 // in the whole batch
}

// assemblies is a process's multicasts of which some pieces have come.
type assemblies struct {
	serial atomic.Uint64 // of the last that it has cut up itself
	mu     sync.Mutex
	open   map[assemblyName]*assembly
}

type assemblyName struct {
	root   int
	serial uint64
}

type assembly struct {
	buf     *mempool.Buffer
	missing atomic.Int64
}

func (s *Sizes) inPieces(bytes int) bool { return bytes >= s.PieceBytes/4 }

func (c *course) hasRoomForTrees() bool {
	_, all := c.counts()
	return all > wholeTo
}

// appendPieceChildren appends the processes that self sends the pieces of a tree to.
func (c *course) appendPieceChildren(dst []int, tree uint64, self int) []int {
	inside, all := c.counts()
	place := c.placeOf(self, inside)
	for _, part := range [...]struct{ first, n int }{{1, inside - 1}, {inside, all - inside}} {
		turned := func(i int) int { // from a place in the part to one in the heap, and back
			if tree == 0 {
				return i
			}
			return part.n - 1 - i
		}
		first, end := 0, 0
		if i := place - part.first; place == 0 {
			end = 1
		} else if i >= 0 && i < part.n {
			first, end = 2*turned(i)+1, 2*turned(i)+3
		}
		for child := first; child < min(end, part.n); child++ {
			dst = append(dst, c.rankAt(part.first+turned(child), inside))
		}
	}
	return dst
}

// sendInPieces starts a multicast, whose kindRoot record is front bytes long.
func (r *router) sendInPieces(b bufferedBatch, c *course, front int) {
	whole, most := b.buf.Bytes(), r.node.cfg.Sizes.PieceBytes
	pairs := (len(whole) + 2*most - 1) / (2 * most)
	each := padded((len(whole) + 2*pairs - 1) / (2 * pairs))
	h := pieceHeader{Serial: r.node.assemblies.serial.Add(1), Total: uint64(len(whole))}
	for at := 0; at < len(whole); at += each {
		h.Offset = uint64(at)
		data := whole[at:min(at+each, len(whole))]
		piece := r.cache.Get(front + raw.SizeOf[pieceHeader]() + len(data))
		room := piece.Bytes()
		copy(room, whole[:front])
		PutWord(room, 0, Word(room, 0)|uint64(Head(kindRoot, labelPiece)))
		copy(room[front+copy(room[front:], raw.BytesOf(&h)):], data)
		r.children = c.appendPieceChildren(r.children[:0], h.Tree, c.root)
		r.sendToChildren(bufferedBatch{piece, b.priorities})
		r.cache.Put(piece)
		h.Tree ^= 1
	}
	r.children = c.appendPieceChildren(r.children, h.Tree, c.root) // the sender waits for room at both trees
}

// takePiece passes a piece on, and delivers its multicast if that is now whole.
func (r *router) takePiece(b bufferedBatch, c *course, front int) {
	rest := b.buf.Bytes()[front:]
	if len(rest) < raw.SizeOf[pieceHeader]() {
		r.failMalformed()
		return
	}
	h, data := raw.Open[pieceHeader](rest)
	name := assemblyName{c.root, h.Serial}
	a := r.node.assemblies.find(name, h.Total, r.cache)
	if a == nil || h.Offset > h.Total || uint64(len(data)) > h.Total-h.Offset || h.Total < uint64(front) {
		r.failMalformed()
		return
	}
	r.children = c.appendPieceChildren(r.children[:0], h.Tree, r.node.cfg.Rank)
	r.sendToChildren(b)
	whole := a.buf.Bytes()
	copy(whole[h.Offset:], data)
	if a.missing.Add(-int64(len(data))) > 0 {
		return
	}
	r.node.assemblies.remove(name)
	r.giveToLanes(bufferedBatch{a.buf, b.priorities}, c, whole[front:])
	r.cache.Put(a.buf)
}

// find returns an assembly, and begins it if need be. It returns nil if that cannot have so many bytes.
func (all *assemblies) find(name assemblyName, bytes uint64, cache *mempool.Cache) *assembly {
	all.mu.Lock()
	defer all.mu.Unlock()
	a := all.open[name]
	if a == nil && bytes <= sizeMask {
		a = &assembly{buf: cache.Get(int(bytes))}
		a.missing.Store(int64(bytes))
		mapx.Put(&all.open, name, a)
	}
	if a == nil || uint64(len(a.buf.Bytes())) != bytes {
		return nil
	}
	return a
}

func (all *assemblies) remove(name assemblyName) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, name)
}
