//go:build ibverbs

package ibverbs

import (
	"encoding/binary"
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

func (d *device) Post(w *machine.Work) machine.Status {
	if w.Op == machine.OpReceive {
		if d.posted+len(d.refill) == d.info.MaxReceives {
			d.fail(fmt.Errorf("more than the %d receives that the shared queue holds", d.info.MaxReceives))
			return machine.Pending
		}
		d.refill = append(d.refill, verbs.Receive{ID: w.ID, Addr: fabric.Address(w.Data), Length: uint32(len(w.Data)), LKey: uint32(w.Local)})
		return machine.Pending
	}

	c := d.conns[w.Peer]
	switch {
	case c == nil:
		return machine.Busy
	case c.Lost:
		return machine.Pending
	case c.Mine.Phase != rdma.Established:
		d.want(c)
		return machine.Busy
	}
	r, err := d.request(c, w)
	if err != nil {
		d.lose(c, err)
		return machine.Pending
	}
	// An adapter acknowledges a write before it has reached memory. With relaxed ordering,
	// or from another adapter, a later write could get there first. A read cannot.
	readBack := w.Op == machine.OpWrite && len(w.Data) > 0 && (relaxed(w.Key) || d.extra)
	switch room := d.room(c); {
	case room == 0 || readBack && room < mostRequests:
		return machine.Busy
	case readBack:
		d.enqueue(c, r, 0, true)
		r = verbs.Request{
			Opcode: verbs.Read, Remote: r.Remote + uint64(r.Length) - 1, RKey: r.RKey,
			Addr: d.handshaker.scratch(), Length: 1, LKey: d.handshaker.lkey,
		}
	case r.Opcode == verbs.Send || r.Opcode == verbs.WriteImmediate:
		c.Mine.Sent++
	}
	// Lazy work that fills a queue needs a completion too, since no later work
	// could be posted to bring one.
	d.enqueue(c, r, w.ID, w.Lazy && d.room(c) > mostRequests)
	d.board.Touch(&c.Peer)
	return machine.Pending
}

// mostRequests is the number that one work may take.
const mostRequests = 2

// room counts the requests that c may still post.
func (d *device) room(c *conn) int {
	return min(len(c.ids)-c.outstanding(), d.info.TotalDepth-d.outstanding)
}

// enqueue makes r the next request of c. Its completion is that of the work id, unless that is 0.
func (d *device) enqueue(c *conn, r verbs.Request, id uint64, lazy bool) {
	r.QP = c.qp.Handle()
	r.ID = c.next
	c.ids[c.next%uint64(len(c.ids))] = id
	c.next++
	c.lazyTail = lazy
	d.outstanding++
	if r.Flags&verbs.Inline != 0 {
		d.counts.inline++
	}
	if !lazy {
		r.Flags |= verbs.Signaled
		d.counts.signaled++
	}
	d.hold(r)
}

// hold keeps r for Flush. Of a run of inline requests that start together, which
// end together too, only the last needs a completion.
func (d *device) hold(r verbs.Request) {
	const both = verbs.Signaled | verbs.Inline
	if n := len(d.held); n%longestRun != 0 && r.Flags == both {
		if last := &d.held[n-1]; last.QP == r.QP && last.Flags == both {
			last.Flags = verbs.Inline
			d.counts.signaled--
		}
	}
	d.held = append(d.held, r)
}

func (d *device) request(c *conn, w *machine.Work) (verbs.Request, error) {
	r := verbs.Request{
		Remote: w.Addr, Addr: fabric.Address(w.Data), Length: uint32(len(w.Data)), LKey: uint32(w.Local),
	}
	if len(w.Data) > d.info.MaxTransfer {
		return r, fmt.Errorf("a transfer of %d bytes is above the port's limit of %d", len(w.Data), d.info.MaxTransfer)
	}
	if w.Op != machine.OpSend {
		if len(w.Key) == 0 || len(w.Key)%keyBytes != 0 {
			return r, fmt.Errorf("a remote key of %d bytes is not one of verbs", len(w.Key))
		}
		r.RKey = binary.LittleEndian.Uint32(w.Key)
	}
	outbound := false
	switch w.Op {
	case machine.OpSend:
		r.Opcode = verbs.Send
		outbound = true
	case machine.OpWrite:
		r.Opcode = verbs.Write
		outbound = true
	case machine.OpWriteSignal:
		r.Opcode = verbs.WriteImmediate
		outbound = true
	case machine.OpRead:
		r.Opcode = verbs.Read
	case machine.OpFetchAdd:
		r.Opcode = verbs.FetchAdd
		r.CompareAdd = w.Operand
	case machine.OpCompareSwap:
		r.Opcode = verbs.CompareSwap
		r.CompareAdd = w.Compare
		r.Swap = w.Operand
	default:
		return r, fmt.Errorf("verbs has no operation %d", w.Op)
	}
	if outbound && len(w.Data) <= c.qp.InlineBytes {
		r.Flags = verbs.Inline
	}
	return r, nil
}

func (d *device) Flush() {
	if d.broken {
		return
	}
	// Receives are posted by the next poll, which saves a cgo call, unless more are
	// waiting here than the shared queue has.
	if len(d.refill) > d.posted && d.shape.Receives == 0 {
		d.refillAndPoll(nil)
	}
	if len(d.held) == 0 {
		return
	}
	d.quiet = false // an answer is likely, and polling finds it sooner than a notice
	d.counts.cgoCalls++
	d.counts.requests += uint64(len(d.held))
	if err := d.queues.Post(d.held); err != nil {
		d.fail(err)
	}
	d.held = d.held[:0]
}

// refillAndPoll posts the held receives if they make a batch, and takes completions.
func (d *device) refillAndPoll(out []verbs.Completion) int {
	var refill []verbs.Receive
	if len(d.refill) >= min(refillBatch, d.posted/2) {
		refill = d.refill
		d.refill = d.refill[:0]
	}
	if d.shape.Receives == 0 { // otherwise posted stays 0, and no receive is held back
		d.posted += len(refill)
	}
	d.counts.receives += uint64(len(refill))
	d.counts.cgoCalls++
	n, err := d.queues.Poll(refill, out)
	if err != nil {
		d.fail(err)
	}
	if n == 0 && len(refill) == 0 {
		d.counts.emptyPolls++
	}
	return n
}

func (d *device) Poll() bool {
	if d.broken {
		return false
	}
	if d.tickDue.Load() {
		d.tickDue.Store(false)
		d.ticking = false
		d.board.Tick()
	}
	if d.resolver.due.Load() {
		d.takeRoutes()
	}
	busy := d.reportCompletions()
	if d.board.Due() && !d.broken {
		busy = d.tend() || busy
	}
	return busy
}

func (d *device) reportCompletions() (found bool) {
	if d.quiet && d.armed.Load() {
		return false // nothing can have arrived without a notice
	}
	d.quiet = false
	n := d.taken
	if n == 0 {
		n = d.refillAndPoll(d.batch)
	}
	d.taken = 0
	d.counts.completions += uint64(n)
	for i := range n {
		d.complete(&d.batch[i])
	}
	return n > 0
}

func (d *device) complete(wc *verbs.Completion) {
	if wc.QPN == d.handshaker.qp.Number {
		d.completeHello(wc)
		return
	}
	c := d.byQPN[wc.QPN]
	switch err := wc.Err(); {
	case c == nil && wc.Flushed(): // some drivers report the receives of a destroyed queue pair
		return
	case c == nil:
		d.fail(fmt.Errorf("a completion of status %d for queue pair %d, which is not ours", wc.Status, wc.QPN))
		return
	case err != nil:
		d.lose(c, err)
	case wc.Received():
		d.completeReceive(c, wc)
	default:
		// A send queue completes in order, so this stands for the lazy work before it.
		for ; c.done != wc.ID+1; c.done++ {
			d.outstanding--
			if id := c.ids[c.done%uint64(len(c.ids))]; id != 0 {
				d.events.Done(id)
			}
		}
	}
	if c.Mine.Phase >= rdma.Closing {
		d.board.Changed(&c.Peer)
	}
}

func (d *device) completeReceive(c *conn, wc *verbs.Completion) {
	c.Received++
	d.board.Touch(&c.Peer)
	switch {
	case c.inbox != nil:
		d.completeInInbox(c, wc)
	case wc.Written():
		d.posted--
		d.events.Signaled(wc.ID, c.Rank)
	default:
		d.posted--
		d.events.Filled(wc.ID, c.Rank, int(wc.Length))
	}
}
