package sched

import "github.com/charmgo-hpc/charmgo/mempool"

// stepState is what a PE remembers from one step to the next.
type stepState struct {
	count    uint64
	priority int64           // of the running message
	buf      *mempool.Buffer // holds that message, if it has a priority
	spare    bool            // the last step was spare work, and there may be more
	settled  bool            // Settle has run since the last work
	lazy     []Task          // for the next service or Settle
	marking  marking
	fairness
}

// Run schedules until the job ends.
func (p *PE) Run() {
	defer p.node.watch.peSleeps()
	defer p.Close()
	p.Guard(func() {
		for !p.node.Ended() {
			for p.Step() {
			}
			if !p.node.Ended() && !p.Settle() && p.BeginIdle() {
				p.wait()
				p.EndIdle()
			}
		}
	})
}

// Step runs one piece of work, and reports false if there was none.
func (p *PE) Step() bool {
	if p.pacer.countStep() {
		p.service()
		if p.node.Ended() {
			return false
		}
	}
	if !p.runNext() {
		return false
	}
	p.afterWork()
	return true
}

func (p *PE) afterWork() {
	p.step.settled = false
	if p.pacer.interrupted {
		p.afterInterruption()
	}
}

// afterInterruption sends what the last step batched, if more work would hold it up.
func (p *PE) afterInterruption() {
	p.pacer.interrupted = false
	if p.out.anyOpen() && (p.queue.pending() || p.step.spare) {
		p.flushIfDue(p.Now())
	}
}

// runNext picks the next piece of work: negative priorities, then tasks, messages of
// default priority, spare work, and positive priorities. fairness.go has the exceptions.
func (p *PE) runNext() bool {
	p.step.count++
	p.step.spare = false
	q := &p.queue
	if q.byPriority.Len() > 0 && p.runByPriority() {
		return true
	}
	if p.step.count >= p.step.nextLook && p.runSpareIfDue() {
		return true
	}
	if q.tasks.Len() > 0 && (q.empty() || p.step.taskWins()) {
		p.runTask(q.tasks.PopFront())
		return true
	}
	from := &q.run
	if q.batchBuf != nil {
		from = &q.batch
	} else if q.run.done() && !q.refill() {
		p.step.spare = true
		p.step.inRound = false
		return p.runSpare()
	}
	if !p.runFront(from) {
		return false
	}
	if q.batchBuf != nil && q.batch.done() {
		q.closeBuffer()
	}
	return true
}

func (p *PE) runSpare() bool { return p.Hooks.Spare != nil && p.Hooks.Spare() }

func (p *PE) runTask(t Task) {
	p.leaveScope()
	p.Label(0)
	t.Run()
}

// runFront runs a batch's next message, and perhaps more. It reports false if
// that is malformed.
func (p *PE) runFront(from *Cursor) bool {
	if from.startsCovered() {
		return p.runCovered(from)
	}
	p.leaveScope()
	return p.runRecordsOf(from)
}

// runRecordsOf is the rest of runFront, once the PE is in the next message's scope.
func (p *PE) runRecordsOf(from *Cursor) bool {
	if p.Hooks.Burst != nil {
		at := from.At
		p.Hooks.Burst(from)
		if from.At != at {
			return true
		}
	}
	h, body, rest, ok := cut(from.rest())
	if !ok {
		p.queue.malformed()
		return false
	}
	from.At = len(from.Data) - len(rest)
	p.dispatch(h, body)
	return true
}

func (p *PE) dispatch(h Header, body []byte) {
	p.received++
	if h&hasStamp != 0 {
		if p.tracer != nil {
			p.tracer.Received(Word(body, 0))
		}
		body = body[wordBytes:]
	}
	p.Label(h &^ (hasStamp | hasPriority | isCovered))
	p.handlers[h.kind()](h.label(), body)
}

// Ran is Spend for n messages of a burst.
func (p *PE) Ran(n int) (due bool) {
	p.received += uint64(n)
	return p.Spend(n)
}

// service takes in arrivals, fires timers and sends batches, between two steps.
func (p *PE) service() {
	p.pacer.beginService()
	behind := p.queue.behind()
	if !behind {
		p.takeIn()
	}
	now := p.Now()
	if behind {
		p.queue.excuseIfStuck(now)
	} else {
		p.notePoll(now)
	}
	p.idleClock.stillBusy(now)
	p.timers.fire(now, &p.queue.tasks)
	p.runLazy()
	if p.out.anyOpen() {
		p.flushIfDue(now)
	}
	p.pacer.endService(now)
	if p.step.marking.isYoung(writeBarrier.enabled, now) {
		yieldCPU()
	}
}

// Lazily runs t when the PE next polls or runs out of work, so that it delays nothing that is
// queued now. It is for a step to call. t may send, but must run no method.
func (p *PE) Lazily(t Task) {
	p.step.lazy = append(p.step.lazy, t)
	p.atOnce.expected = false // so that what t sends can share a batch
}

func (p *PE) runLazy() {
	for len(p.step.lazy) > 0 {
		p.leaveScope()
		last := len(p.step.lazy) - 1
		t := p.step.lazy[last]
		p.step.lazy = p.step.lazy[:last]
		t.Run()
	}
}

// takeIn moves arrivals into the run queue, and runs no handler.
func (p *PE) takeIn() {
	before := p.queue.added()
	p.queue.backlog.excused = p.queue.backlog.full()
	p.pacer.polled(p.router.port != nil && p.router.poll())
	if p.inbox.waiting() {
		p.inbox.drain(&p.queue)
	}
	p.queue.backlog.excused = false
	p.queue.noteArrivals(p.queue.added() - before)
}

// Settle does what a PE does when Step finds nothing, short of waiting. It
// reports whether there is work again.
func (p *PE) Settle() bool {
	if !p.step.settled {
		p.step.settled = true
		last := p.visit.scope
		p.leaveScope()
		p.runLazy()
		if p.Hooks.Idle != nil {
			p.Hooks.Idle()
			p.runLazy() // it may have visited a scope
		}
		if p.quiescence.probed {
			p.reportAll()
			p.quiescence.answerIfIdle()
		}
		if p.mayCollect() {
			p.flushAndCollect()
		} else {
			p.atOnce.learn(&p.out, p.router.batches)
			p.Flush()
		}
		p.atOnce.rest(p.router.batches)
		p.Resume(Token{scope: last}) // the next message is likely of the same scope, and need not wait for this
	}
	return p.queue.pending()
}
