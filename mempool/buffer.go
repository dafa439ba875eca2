package mempool

import (
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/poolhook"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
)

// A Buffer is counted memory. Whoever holds a count may read it, and only a sole
// holder of a buffer that is not [Buffer.Lent] may write it.
type Buffer struct {
	data   []byte
	counts atomic.Int32
	next   *Buffer
	slab   *slab // nil if lent
	at     int   // where data starts in the slab
	front  int   // bytes before that, which skip has left out
	loans  *Loans
	tag    uint64
}

// Bytes returns the buffer's memory. Its capacity may exceed its length.
func (b *Buffer) Bytes() []byte { return b.data }

// Truncate sets the length to n, which is at most the capacity.
func (b *Buffer) Truncate(n int) { b.data = b.data[:n] }

func init() {
	poolhook.Skip = func(buffer raw.Pointer, n int) { raw.As[Buffer](buffer).skip(n) }
	poolhook.KeepApart = func(cache raw.Pointer) { raw.As[Cache](cache).apart = true }
}

// skip is [poolhook.Skip].
func (b *Buffer) skip(n int) {
	b.data = b.data[n:]
	b.at += n
	b.front += n
}

// unskip undoes skip.
func (b *Buffer) unskip() {
	b.at -= b.front
	b.data = b.slab.mem[b.at : b.at+b.front+len(b.data) : b.at+b.front+cap(b.data)]
	b.front = 0
}

// Retain adds a count, for one more [Cache.Put].
func (b *Buffer) Retain() {
	if b.counts.Add(1) < 2 {
		panic("mempool: Retain of a free buffer")
	}
}

// Lent reports whether the memory belongs to someone else: see [Loans].
func (b *Buffer) Lent() bool { return b.slab == nil }

// Offset returns the buffer's place in [Pool.File], if it has one.
func (b *Buffer) Offset() (offset uint64, ok bool) {
	if b.slab == nil || b.slab.offset < 0 {
		return 0, false
	}
	return uint64(b.slab.offset) + uint64(b.at), true
}

func (b *Buffer) issue(size int) *Buffer {
	b.data = b.data[:size]
	b.counts.Store(1)
	return b
}

// A stack is a list of buffers that any goroutine adds to and one empties.
type stack struct{ top atomic.Pointer[Buffer] }

func (s *stack) push(b *Buffer) {
	for {
		b.next = s.top.Load()
		if s.top.CompareAndSwap(b.next, b) {
			return
		}
	}
}

func (s *stack) takeAll() *Buffer {
	if s.top.Load() == nil {
		return nil
	}
	return s.top.Swap(nil)
}

// Loans presents memory from elsewhere, such as another process's pool, as
// buffers, and tells when they are free. The zero value is ready for use, by one
// goroutine at a time; the buffers may be put by any.
type Loans struct {
	returned stack
	spare    *Buffer
}

// Wrap returns a buffer of data, with one count.
func (l *Loans) Wrap(data []byte, tag uint64) *Buffer {
	b := l.spare
	if b == nil {
		b = &Buffer{loans: l}
	}
	l.spare = b.next
	b.data, b.tag = data, tag
	return b.issue(len(data))
}

// Due reports whether Collect has something to do.
func (l *Loans) Due() bool { return l.returned.top.Load() != nil }

// Collect calls repay with the tag of each buffer that has lost its last count.
func (l *Loans) Collect(repay func(tag uint64)) {
	for b := l.returned.takeAll(); b != nil; {
		next := b.next
		b.data, b.next, l.spare = nil, l.spare, b
		repay(b.tag)
		b = next
	}
}
