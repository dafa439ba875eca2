package location

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var origins = rapid.SampledFrom([]uint64{0, 1<<31 - 2, 1<<32 - 2, 1<<63 - 2, math.MaxUint64 - 1})

// Reports from this life and the last arrive in any order, and some twice. The
// record must point to the newest of this life that has come.
func TestStaleReportsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		origin := origins.Draw(t, "origin")
		var r Record[int]
		r.Left(Version{origin + 1, origin})
		newest := 0
		for i := range 20 {
			r.Parked = append(r.Parked, i)
			parked := slices.Clone(r.Parked)
			moves, earlier := rapid.IntRange(1, 12).Draw(t, "moves"), rapid.Bool().Draw(t, "earlier")
			v, pe := Version{origin + 1, origin + uint64(moves)}, moves
			if earlier {
				v.Life, pe = origin, 100
			}
			again := r.Seen(v, pe)
			if news := !earlier && moves > newest; news {
				if newest = moves; !slices.Equal(again, parked) || len(r.Parked) > 0 {
					t.Fatalf("news released %v of %v", again, parked)
				}
			} else if len(again) > 0 || !slices.Equal(r.Parked, parked) {
				t.Fatalf("the stale %v released %v", v, again)
			}
			if pe, at, ok := r.Route(nil); ok != (newest > 0) || ok && (pe != newest || at != Version{origin + 1, origin + uint64(newest)}) {
				t.Fatalf("after %v the route is PE %d as of %v (%v), want PE %d", v, pe, at, ok, newest)
			}
		}
	})
}

func TestABouncedMessageWaitsForNews(t *testing.T) {
	var r Record[string]
	r.Left(Version{1, 0})
	r.Seen(Version{1, 1}, 5)
	if _, _, ok := r.Route(&Version{1, 1}); ok {
		t.Error("it was sent again by the record that had failed")
	}
	r.Seen(Version{1, 2}, 6)
	if pe, _, ok := r.Route(&Version{1, 1}); !ok || pe != 6 {
		t.Errorf("after news it went to PE %d (%v)", pe, ok)
	}
}

func TestALateReportDoesNotRaiseTheDead(t *testing.T) {
	r := Record[string]{Parked: []string{"a", "b"}}
	r.Left(Version{1, 0})
	if again := r.Died(); !slices.Equal(again, []string{"a", "b"}) {
		t.Errorf("the death released %v", again)
	}
	r.Seen(Version{1, 1}, 5)
	if _, _, ok := r.Route(nil); ok || r.Alive() {
		t.Errorf("the record is %+v", r)
	}
}

func TestCacheIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	var c Cache[int]
	if !c.Empty() {
		t.Error("the zero Cache is not empty")
	}
	const used, dropped = -1, -2
	c.Put(used, 7)
	for k := range 3 * cacheLimit {
		c.Put(k, k%100)
		if pe, ok := c.Get(used); !ok || pe != 7 || len(c.young)+len(c.old) > cacheLimit {
			t.Fatalf("after %d puts it has %d guesses, and PE %d (%v)", k, len(c.young)+len(c.old), pe, ok)
		}
	}
	if _, ok := c.Get(0); ok {
		t.Error("the oldest guess is still there")
	}
	c.old[dropped] = 1
	c.Put(dropped, 2)
	if pe, _ := c.Get(dropped); pe != 2 {
		t.Errorf("the guess is PE %d, not the newer", pe)
	}
	c.Drop(dropped)
	if pe, ok := c.Get(dropped); ok {
		t.Errorf("after Drop the guess is PE %d", pe)
	}
}
