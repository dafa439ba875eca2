package flight

import "testing"

func TestCountsThatCancelBehindAWaveProveNothing(t *testing.T) {
	var a, b Count
	stirs := 0
	a.Stirred = func() { stirs++ }
	b.Sent(1)
	sum := a.Answer()
	a.Arrived()
	a.Sent(2)
	b.Arrived() // and one more is on its way
	sum += b.Answer()
	if !sum.Balanced() || sum.Still() || stirs != 1 {
		t.Fatalf("the first wave gave %#x, after %d stirs", sum, stirs)
	}
	if sum := a.Answer() + b.Answer(); sum.Balanced() {
		t.Fatalf("the second wave missed a message: %#x", sum)
	}
	b.Arrived()
	if sum := a.Answer() + b.Answer(); !sum.Balanced() || sum.Still() {
		t.Fatalf("the third wave gave %#x", sum)
	}
	if sum := a.Answer() + b.Answer(); !sum.Still() {
		t.Fatalf("the last wave gave %#x", sum)
	}
}
