package directory

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// successor returns what a restart makes of s.
func successor(s *Serials, living []uint64) *Serials {
	next := &Serials{Max: s.Max, Last: s.Last}
	for _, n := range living {
		next.Claim(n)
	}
	for n, others := range s.Resting() {
		next.SetResting(n, others)
	}
	return next
}

func TestASerialRestsBeforeItIsUsedAgain(t *testing.T) {
	for seed := range uint64(30) {
		random, s := rand.New(rand.NewPCG(seed, 0)), &Serials{Max: 63}
		most := 1 + int(seed)
		var living []uint64
		givenBackAt := map[uint64]uint64{}
		for made := range uint64(2000) {
			n, ok := s.Take()
			if !ok || n < 1 || n > s.Max || slices.Contains(living, n) {
				t.Fatalf("seed %d: Take gave %d, %v beside %v", seed, n, ok, living)
			}
			if at, used := givenBackAt[n]; used && made-at < s.Rest() {
				t.Fatalf("seed %d: %d came again after %d others", seed, n, made-at)
			}
			living = append(living, n)
			for len(living) > 0 && (len(living) >= most || random.IntN(4) == 0) && len(living)+len(s.Resting()) < 2*int(s.Rest()) {
				i := max(random.IntN(len(living)), random.IntN(len(living))) // so that some live long
				s.GiveBack(living[i])
				givenBackAt[living[i]] = made + 1
				living = slices.Delete(living, i, i+1)
			}
			if random.IntN(100) == 0 {
				s = successor(s, living)
			}
		}
	}
}

func TestShortLivesLeaveNothing(t *testing.T) {
	s := &Serials{Max: 63}
	s.Take()
	for range 1000 {
		n, _ := s.Take()
		s.GiveBack(n)
	}
	if s.Living() != 1 || len(s.resting) != 0 {
		t.Errorf("%d live, and %d rest", s.Living(), len(s.resting))
	}
}

func TestEverySerialCanLive(t *testing.T) {
	s := &Serials{Max: 63, Last: 60}
	for range s.Max {
		s.Take()
	}
	if _, ok := s.Take(); ok || s.Living() != 63 {
		t.Errorf("with %d living, Take reported %v", s.Living(), ok)
	}
}
