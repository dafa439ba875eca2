//go:build ibverbs

package ibverbs

import (
	"encoding/binary"
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/transport/fabric"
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
	case c != nil && c.lost:
		return machine.Pending
	case c == nil || !c.handshake.Established || c.outstanding() == len(c.ids) || d.outstanding == d.info.TotalDepth:
		return machine.Busy
	}
	r, err := d.request(c, w)
	if err != nil {
		d.lose(c, err)
		return machine.Pending
	}
	c.ids[c.next%uint64(len(c.ids))] = w.ID
	c.next++
	d.outstanding++
	// Lazy work that fills a queue needs a completion too, since no later work
	// could be posted to bring one.
	if !w.Lazy || c.outstanding() == len(c.ids) || d.outstanding == d.info.TotalDepth {
		r.Flags |= verbs.Signaled
		d.counts.signaled++
	}
	d.hold(r)
	return machine.Pending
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
		QP: c.qp.Handle(), ID: c.next, Remote: w.Addr,
		Addr: fabric.Address(w.Data), Length: uint32(len(w.Data)), LKey: uint32(w.Local),
	}
	if len(w.Data) > d.info.MaxTransfer {
		return r, fmt.Errorf("a transfer of %d bytes is above the port's limit of %d", len(w.Data), d.info.MaxTransfer)
	}
	if w.Op != machine.OpSend {
		if len(w.Key) != 4 {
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
		d.counts.inline++
	}
	return r, nil
}

func (d *device) Flush() {
	if d.broken {
		return
	}
	// Receives are posted by the next poll, which saves a cgo call, unless more are
	// waiting here than the adapter has.
	if len(d.refill) > d.posted {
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
	d.posted += len(refill)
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
	if d.handshaker.due.Load() {
		d.repeatHellos()
	}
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
	case c == nil:
		d.fail(fmt.Errorf("a completion of status %d for queue pair %d, which is not ours", wc.Status, wc.QPN))
	case err != nil:
		d.lose(c, err)
	case !wc.Received():
		// A send queue completes in order, so this stands for the lazy work before it.
		for ; c.done != wc.ID+1; c.done++ {
			d.outstanding--
			d.events.Done(c.ids[c.done%uint64(len(c.ids))])
		}
	case wc.Written():
		d.posted--
		d.events.Signaled(wc.ID, c.peer)
	default:
		d.posted--
		d.events.Filled(wc.ID, c.peer, int(wc.Length))
	}
}
