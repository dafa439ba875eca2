package directory

import "github.com/charmgo-hpc/charmgo/internal/base/mapx"

// Serials hands out the serial numbers of one PE's collections. It goes round them in order, and skips
// those in use. One that is given back is not handed out again until half a round of others have been,
// so that late messages and old handles are known for what they are.
type Serials struct {
	Max  uint64 // they start at 1
	Last uint64 // that was handed out

	count   uint64 // handed out so far
	living  map[uint64]struct{}
	resting map[uint64]uint64 // given back, and too near for the round alone to protect: the count that frees each
}

// Rest returns how many others are handed out, at least, before one that has been given back.
func (s *Serials) Rest() uint64 { return (s.Max + 1) / 2 }

// Take returns a serial number, or false if none is free.
func (s *Serials) Take() (uint64, bool) {
	for range s.Max {
		s.Last = s.Last%s.Max + 1
		if !s.Lives(s.Last) && s.resting[s.Last] <= s.count {
			delete(s.resting, s.Last)
			s.Claim(s.Last)
			s.count++
			return s.Last, true
		}
	}
	return 0, false
}

// Claim notes that n is in use.
func (s *Serials) Claim(n uint64) { mapx.Put(&s.living, n, struct{}{}) }

// Lives reports whether n is in use.
func (s *Serials) Lives(n uint64) bool {
	_, ok := s.living[n]
	return ok
}

// Living returns how many are in use.
func (s *Serials) Living() int { return len(s.living) }

// GiveBack undoes Take or Claim.
func (s *Serials) GiveBack(n uint64) {
	delete(s.living, n)
	before := (n + s.Max - s.Last - 1) % s.Max // how many the round passes first
	if before < s.Rest()+uint64(len(s.living)+len(s.resting)) {
		s.SetResting(n, s.Rest())
	}
}

// SetResting keeps n back until so many others have been handed out.
func (s *Serials) SetResting(n, others uint64) { mapx.Put(&s.resting, n, s.count+others) }

// Resting returns what SetResting must be told, for a Serials that goes on from this one.
func (s *Serials) Resting() (others map[uint64]uint64) {
	for n, freeAt := range s.resting {
		if freeAt > s.count {
			mapx.Put(&others, n, freeAt-s.count)
		}
	}
	return others
}
