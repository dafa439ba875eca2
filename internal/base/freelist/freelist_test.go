package freelist

import "testing"

func TestListKeepsUpToItsLimitAndGivesTheLastFirst(t *testing.T) {
	var l List[int]
	values := []*int{new(int), new(int), new(int)}
	for i, v := range values {
		if kept := l.Keep(v, 2); kept != (i < 2) {
			t.Errorf("value %d: kept is %v", i, kept)
		}
	}
	for i, want := range []*int{values[1], values[0], nil} {
		if got := l.Take(); got != want {
			t.Errorf("take %d gave %p, want %p", i, got, want)
		}
	}
}
