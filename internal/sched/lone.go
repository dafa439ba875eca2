package sched

import "github.com/charmgo-hpc/charmgo/mempool"

// loneMessage is a reserved message that no batch takes: it is large, it is not for
// one given PE, or it has a priority and a stamp and is for the PE itself.
type loneMessage struct {
	Writer
	hasPriority bool
	head        []byte // of a message with a tail; reused
}

// start returns the Writer of a message that will fill buf.
func (m *loneMessage) start(buf *mempool.Buffer, way way, to int, priority int64) *Writer {
	m.buf = buf
	m.data = buf.Bytes()
	m.used = 0
	m.marked = 0
	m.way = way
	m.to = to
	m.hasPriority = priority != 0
	return &m.Writer
}

// startToAll returns the Writer of a multicast that will fill the rest of buf, after its audience.
func (p *PE) startToAll(buf *mempool.Buffer, audience []byte, priority int64, covered bool) *Writer {
	w := p.lone.start(buf, toEveryPE, everyPE, priority)
	root := w.frame(Head(kindRoot, p.audience.label()), wordBytes+len(audience))
	PutWord(root, 0, uint64(p.node.cfg.Rank))
	copy(root[wordBytes:], audience)
	receivers := p.node.pes
	if a := p.audience; a != nil && a.only != nil {
		receivers = a.count
	}
	p.sent += uint64(receivers - 1) // Append counts one
	if covered {
		p.visit.made += uint64(receivers - 1)
	}
	return w
}

// finish hands over the buffer.
func (m *loneMessage) finish() bufferedBatch {
	b := bufferedBatch{m.buf, m.hasPriority}
	m.buf = nil
	m.data = nil
	return b
}
