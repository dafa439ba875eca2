package sched

import (
	"bytes"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
)

func TestAParcelIsSentAndKeptWhereItLies(t *testing.T) {
	const size = 3*SmallBytes + 5
	for _, to := range []int{0, 1, everyPE} {
		for _, front := range []int{0, wordBytes, ParcelFront} {
			for _, priority := range []int64{0, Ahead} {
				n := newTestNode(t, Config{PPN: 2})
				from := n.PEs()[0]
				x, want := from.NewParcel(size), bytes.Repeat([]byte{7}, front+size)
				at := raw.Address(x.Data)
				copy(x.Data, want)
				copy(from.ReserveBefore(x, to, testHeader, front, priority), want)
				from.Commit()
				var kept []Parcel
				for _, p := range n.PEs() {
					p.Handle(FirstObjectKind, func(_ uint16, b []byte) {
						_, part := p.Keep(b[:size/3])
						_, other := p.Keep(want)
						all, ok := p.Keep(b)
						if part || other || !ok {
							t.Fatalf("to %d at %d: kept a part %v, other memory %v, the message %v", to, priority, part, other, ok)
						}
						kept = append(kept, all)
					})
					runAll(p)
				}
				if want := map[int]int{0: 1, 1: 1, everyPE: 2}[to]; len(kept) != want {
					t.Fatalf("to %d: %d messages ran, want %d", to, len(kept), want)
				}
				data := kept[0].Data
				for i := range kept {
					if !bytes.Equal(kept[i].Data, want) || raw.Address(kept[i].Data[front:]) != at {
						t.Errorf("to %d behind %d bytes: the parcel was changed or copied", to, front)
					}
					from.Drop(&kept[i])
				}
				if bytes.Equal(data, want) { // the pool overwrites what is free
					t.Errorf("to %d behind %d bytes: the buffer was not freed", to, front)
				}
			}
		}
	}
}

// Nobody steps the receiver, so a sender that waited would wait for ever.
func TestALargeMessageMakesOnlyTheNextOneWait(t *testing.T) {
	from := newTestNode(t, Config{PPN: 2}).PEs()[0]
	from.Label(testHeader)
	from.Reserve(1, testHeader, int(2*realSizes.InboxBytes))
	from.Commit()
	if !from.mustWait(1) {
		t.Error("a second message would not wait")
	}
}
