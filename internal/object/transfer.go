package object

import (
	"fmt"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// The labels of kindTransfer.
const (
	labelWant uint16 = iota
	labelGrant
	labelReturn
	labelLanded
	labelClosed
	labelTaken
	labelNotTaken
)

// transfers is the one-sided state of a PE's chares. None of it moves or is saved.
type transfers struct {
	pe      *PE
	memory  *onesided.Engine
	owners  map[*Chare]*holdings
	directs map[uint64]*direct
	sources map[uint64]*source
	loans   map[uint64]*loan
	success []byte // the wire form of a nil error
}

// holdings is one chare's part of that.
type holdings struct {
	regions []*region
	covers  []*cover // least recently used first
	sources []*source
	// allocated outlives a withdrawal for a move, since the chare's state may
	// point into it until that is packed.
	allocated map[uint64]*mempool.Buffer
}

// region is one that the program made.
type region struct {
	*onesided.Region
	directs []uint64
}

func init() {
	for _, sentinel := range []error{onesided.ErrBounds, onesided.ErrStale} {
		if err := codec.RegisterError(sentinel); err != nil {
			panic(err)
		}
	}
	handlers[kindTransfer] = func(pe *PE, label uint16, body []byte) {
		if label < labelTaken {
			pe.transfers.onDirect(label, body)
		} else {
			pe.transfers.onTaken(label, body)
		}
	}
}

func (p *Process) startTransfers() error {
	for _, pe := range p.pes {
		pe.transfers = transfers{pe: pe, memory: onesided.New(pe.s, p.job.Layer)}
	}
	return nil
}

func (t *transfers) of(ch *Chare) *holdings {
	if t.owners[ch] == nil {
		put(&t.owners, ch, new(holdings))
	}
	return t.owners[ch]
}

// Expose opens memory without pointers to the job, as a region of the running chare.
func (c *Context) Expose(mem []byte) onesided.Handle {
	t := &c.Check().transfers
	h, r := t.of(c.chare), t.memory.Expose(mem)
	h.regions = append(h.regions, &region{Region: r})
	return r.Handle
}

// Allocate is Expose for new memory that the processes of a host can map.
func (c *Context) Allocate(bytes int) (onesided.Handle, []byte) {
	t := &c.Check().transfers
	r, err := t.memory.Allocate(bytes)
	t.pe.must(err)
	h := t.of(c.chare)
	h.regions = append(h.regions, &region{Region: r})
	if b := r.Retain(); b != nil {
		put(&h.allocated, r.ID, b)
	}
	return r.Handle, r.Mem
}

// owned returns a region of ch that is not withdrawn.
func (t *transfers) owned(ch *Chare, handle onesided.Handle) (*region, error) {
	if h := t.owners[ch]; h != nil {
		if i := slices.IndexFunc(h.regions, func(r *region) bool { return r.Handle == handle }); i >= 0 {
			return h.regions[i], nil
		}
	}
	return nil, fmt.Errorf("%v does not own that region: %w", ch, onesided.ErrStale)
}

// Withdraw closes a region of the running chare.
func (c *Context) Withdraw(handle onesided.Handle, done Callback) {
	t, ch := &c.Check().transfers, c.chare
	r, err := t.owned(ch, handle)
	if err != nil {
		t.tell(ch, done, err)
		return
	}
	h := t.owners[ch]
	h.regions = slices.DeleteFunc(h.regions, func(other *region) bool { return other == r })
	if b := h.allocated[r.ID]; b != nil {
		delete(h.allocated, r.ID)
		t.pe.s.Cache().Put(b)
	}
	t.closeDirects(r)
	op, err := t.memory.Withdraw(handle)
	t.follow(ch, op, 0, err, func(_ uint64, err error) { t.tell(ch, done, err) })
}

// Transfer begins a put or a get, which completes to a callback of an error.
func (c *Context) Transfer(a *onesided.Access, done Callback) {
	t, ch := &c.Check().transfers, c.chare
	if op, _, err := t.memory.Start(a); op == nil {
		t.tell(ch, done, err)
	} else {
		t.follow(ch, op, 0, nil, func(_ uint64, err error) { t.tell(ch, done, err) })
	}
}

// FetchedEncoder gives the wire form of the outcome of an atomic access.
type FetchedEncoder interface {
	Append(dst []byte, old uint64, err error) ([]byte, error)
}

// Atomic begins an atomic access.
func (c *Context) Atomic(a *onesided.Access, done Callback, encoder FetchedEncoder) {
	t, ch := &c.Check().transfers, c.chare
	op, old, err := t.memory.Start(a)
	if op == nil && done.Entry == 0 {
		t.tell(ch, done, err)
		return
	}
	t.follow(ch, op, old, err, func(old uint64, err error) {
		if done.Entry == 0 {
			t.tell(ch, done, err)
			return
		}
		wire, err := encoder.Append(t.pe.scratch[:0], old, err)
		t.pe.must(err)
		t.pe.keepScratch(wire)
		t.pe.fire(done, wire, nil)
	})
}

// follow calls then with the outcome of an operation, at once if op is nil. ch
// stays put meanwhile, since the operation may be using its memory.
func (t *transfers) follow(ch *Chare, op *onesided.Op, old uint64, err error, then func(old uint64, err error)) {
	if op == nil {
		then(old, err)
		return
	}
	ch.more().pins++
	op.Then = func() {
		then(op.Old, op.Err)
		t.unpin(ch)
	}
}

func (t *transfers) unpin(ch *Chare) {
	ch.extra.pins--
	t.pe.settle(ch)
}

// tell sends an outcome to done. If that is zero, an error aborts.
func (t *transfers) tell(ch *Chare, done Callback, err error) {
	switch pe := t.pe; {
	case done.Entry == 0 && err != nil:
		pe.s.Abortf("a transfer of %v failed, and has no Callback to tell: %w", ch, err)
	case done.Entry == 0:
	case err != nil:
		pe.fire(done, pack(pe, new(err)), nil)
	default:
		if t.success == nil {
			t.success = pack(pe, new(error))
		}
		pe.fire(done, t.success, nil)
	}
}

// vacate withdraws the regions of chares that are about to move, and reports
// whether that has completed. Only then may they be packed: a put that
// succeeded afterwards would be lost. Otherwise they settle again when it has.
func (t *transfers) vacate(site []*Chare) bool {
	done := true
	for _, ch := range site {
		for _, op := range t.close(ch) {
			t.follow(ch, op, 0, nil, func(uint64, error) {})
			done = false
		}
	}
	return done
}

// close ends everything that ch has opened, and returns the withdrawals that have
// not completed.
func (t *transfers) close(ch *Chare) (pending []*onesided.Op) {
	h := t.owners[ch]
	if h == nil {
		return nil
	}
	withdraw := func(r *onesided.Region) {
		op, err := t.memory.Withdraw(r.Handle)
		if t.pe.must(err); op != nil {
			pending = append(pending, op)
		}
	}
	for len(h.sources) > 0 {
		t.closeSource(h.sources[0])
	}
	for _, r := range h.regions {
		t.closeDirects(r)
		withdraw(r.Region)
	}
	for _, c := range h.covers {
		withdraw(c.Region)
	}
	h.regions, h.covers = nil, nil
	return pending
}

// release is called as a chare dies, or has been packed.
func (t *transfers) release(ch *Chare) {
	if h := t.owners[ch]; h != nil {
		t.close(ch)
		for _, b := range h.allocated {
			t.pe.s.Cache().Put(b)
		}
		delete(t.owners, ch)
	}
}

// unsaved lists what waits in a quiescent job, and a checkpoint would lose.
func (t *transfers) unsaved() (lines []string) {
	for _, l := range sorted(t.loans) {
		lines = append(lines, fmt.Sprintf("%v has lent %d bytes, and %d of the readers have not taken them", l.owner, l.bytes, l.readers))
	}
	for _, s := range sorted(t.sources) {
		if s.waiting {
			lines = append(lines, fmt.Sprintf("%v has a direct put that waits for Ready on PE %d", s.owner, s.to.Region.PE))
		}
	}
	return lines
}

func (t *transfers) report(r *report) {
	for _, line := range t.unsaved() {
		r.add("waiting transfers", func() string { return line })
	}
}
