package slots

import "testing"

func TestSlotsNeverMistakeAnOldKey(t *testing.T) {
	for _, origin := range []uint64{0, 1<<31 - 3, 1<<32 - 3} {
		s := Table[int]{Origin: origin}
		var removed []uint64
		for i := 1; i <= 10; i++ {
			key, value := s.Add()
			if *value != 0 || len(s.table) != 1 || s.Get(key) != value {
				t.Fatalf("from %d, use %d has the value %d, in a table of %d", origin, i, *value, len(s.table))
			}
			for _, old := range removed {
				if s.Get(old) != nil {
					t.Fatalf("from %d, the old key %#x finds %#x", origin, old, key)
				}
			}
			*value, removed = i, append(removed, key)
			s.Remove(key)
			if s.Get(key) != nil {
				t.Fatalf("from %d, the key %#x outlives its removal", origin, key)
			}
		}
	}
}
