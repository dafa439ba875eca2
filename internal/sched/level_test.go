package sched

import "testing"

func sendAt(p *PE, to int, word uint64, priority int64) {
	PutWord(p.ReserveAt(to, testHeader, wordBytes, priority), 0, word)
	p.Commit()
}

func TestMessagesOfOnePriorityShareAPlaceInTheHeap(t *testing.T) {
	const messages = 400
	pes := newTestNode(t, Config{PPN: 2}).PEs()
	got := collect(pes[0])
	for n := range uint64(messages) {
		sendAt(pes[n%2], 0, n/2%2, 1+int64(n/2%2))
	}
	pes[1].Flush()
	pes[0].Poll()
	q := &pes[0].queue
	if q.byPriority.Len() != 2 || q.backlog.bytes == 0 {
		t.Errorf("two priorities take %d places, with a backlog of %d bytes", q.byPriority.Len(), q.backlog.bytes)
	}
	runAll(pes[0])
	if len(*got) != messages || (*got)[messages/2-1] != 0 || (*got)[messages/2] != 1 || q.bytes() != 0 || q.backlog.bytes != 0 {
		t.Errorf("got %v, which left %d bytes and a backlog of %d", *got, q.bytes(), q.backlog.bytes)
	}
}

func TestAMessageAloneAtItsPriorityKeepsLittleMemory(t *testing.T) {
	const messages = 1000
	p := newTestNode(t, Config{}).PEs()[0]
	got := collect(p)
	for n := range int64(messages) {
		sendAt(p, 0, uint64(n), 1+n)
	}
	roomy := 0
	for i := range p.queue.byPriority.Len() {
		if m := p.queue.byPriority.At(i); m.level != nil || len(m.buf.Bytes()) > 2*span(wordBytes) {
			roomy++
		}
	}
	runAll(p)
	if roomy != openLevels || len(*got) != messages {
		t.Errorf("%d of %d messages had room to spare", roomy, len(*got))
	}
}
