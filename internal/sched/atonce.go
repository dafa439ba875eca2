package sched

// atOnce lets a message skip the outbox. A PE that last woke to send just one
// message is probably exchanging requests and replies, where batching would only
// add two rounds of a lock to the latency. So it sends its first at once.
type atOnce struct {
	expected      bool   // false whenever an outbox is open
	used          bool   // since the PE last ran out of work
	batchesAtRest uint64 // the router's count at that time
	writer        Writer // has memory once it has been needed
}

func (a *atOnce) ready() bool { return a.expected && !a.used }

// take returns the Writer for a small message to a PE.
func (a *atOnce) take(to int) *Writer {
	a.used = true
	a.writer.to = to
	a.writer.used = 0
	a.writer.marked = 0
	return &a.writer
}

// learn looks at what a PE that has run out of work is about to flush. batches is the
// router's count.
func (a *atOnce) learn(out *outboxes, batches uint64) {
	if len(out.open) == 1 && !a.used && batches == a.batchesAtRest {
		a.expectIfAlone(out.open[0])
	}
}

func (a *atOnce) expectIfAlone(w *Writer) {
	h, _, rest, ok := cut(w.data[:w.used])
	if ok && h.kind() == kindMark {
		_, _, rest, ok = cut(rest)
	}
	a.expected = ok && len(rest) == 0
	if a.expected {
		a.makeWriter()
	}
}

func (a *atOnce) makeWriter() {
	if a.writer.data == nil {
		a.writer = Writer{way: nowCopied, data: make([]byte, SmallBytes)}
	}
}

// rest follows that flush.
func (a *atOnce) rest(batches uint64) {
	a.used = false
	a.batchesAtRest = batches
}
