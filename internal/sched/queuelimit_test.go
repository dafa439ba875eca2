package sched

import "testing"

func TestTheQueueLimitRarelyRecountsBesideAMessageLargerThanIt(t *testing.T) {
	const limit, size = 1 << 20, 1 << 10
	for _, kept := range []bool{true, false} {
		node := newTestNode(t, Config{QueueLimit: limit})
		p, recounts := node.PEs()[0], 0
		send := func(bytes int) {
			p.ReserveAt(0, testHeader, bytes, 1)
			p.Commit()
		}
		p.AddKeeper(func(visit func(Header, int)) {
			recounts++
			if kept {
				visit(testHeader, 2*limit)
			}
		})
		if kept {
			p.NoteKept(2 * limit)
		} else {
			send(2 * limit)
		}
		sent := 0
		for ; !node.Ended() && sent < 2*limit; sent += size {
			send(size)
		}
		if recounts > recountsPerLimit || sent < limit*7/8 || sent > limit*9/8+size {
			t.Errorf("kept %v: %d recounts, and the job ended after %d more bytes", kept, recounts, sent)
		}
	}
}

func TestTheQueueLimitNamesTheRestOfARunningBurst(t *testing.T) {
	const messages = 100
	p := newTestNode(t, Config{}).PEs()[0]
	var queued []int
	p.Handle(FirstObjectKind, func(uint16, []byte) {
		n := 0
		p.queue.eachQueued(func(Header) { n++ })
		queued = append(queued, n)
	})
	for range messages {
		sendAt(p, 0, 0, 1)
	}
	runAll(p)
	if len(queued) != messages || queued[0] != messages-1 || queued[messages-1] != 0 {
		t.Errorf("each message saw so many behind it: %v", queued)
	}
}
