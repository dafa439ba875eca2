package scheduling_test

import (
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A tally counts how often one is decoded.
type tally struct{ n byte }

var tallied atomic.Int64

func (x *tally) MarshalBinary() ([]byte, error) { return []byte{x.n}, nil }

func (x *tally) UnmarshalBinary(b []byte) error {
	tallied.Add(1)
	x.n = b[0]
	return nil
}

type letter struct {
	Tally tally
	Body  []byte // long enough to be borrowed
}

func newLetter(n int) letter { return letter{tally{byte(n)}, slices.Repeat([]byte{byte(n)}, 1024)} }

var (
	letters []letter

	readWhen     = entry(func(_ *actor, _ *ctx, l letter) { letters = append(letters, l) })
	readByTag    = entry(func(_ *actor, _ *ctx, l letter) { letters = append(letters, l) })
	readThreaded = threaded(func(_ *actor, _ *ctx, l letter) { letters = append(letters, l) })
	readBorrowed = entry(func(_ *actor, _ *ctx, l letter) { letters = append(letters, letter{l.Tally, slices.Clone(l.Body)}) })
)

func init() {
	// Every other letter passes, so that some are refused in the middle of a run.
	passes := func(a *actor, l letter) bool { return a.open || l.Tally.n%2 == 0 }
	chare.Entry(readWhen).When(passes)
	chare.Entry(readThreaded).When(passes)
	chare.Entry(readBorrowed).Borrowed().When(passes)
	chare.Entry(readByTag).WhenTag(func(a *actor) int {
		if a.open {
			return 1
		}
		return 0
	}, func(l letter) int { return int(l.Tally.n % 2) })
}

// readLetters sends letters, of which half are held until after step, and returns how many decodings that took.
func readLetters(t *testing.T, m func(*actor, *ctx, letter), count int, step func(*actor, *ctx, none)) int {
	t.Helper()
	letters = nil
	tallied.Store(0)
	var want []letter
	run(t, 2, func(c *ctx) {
		to := chare.NewSparseArray[actor](c, chare.Shape{1}).At(0)
		chare.Insert(c, to, idle, none{})
		chare.WaitQuiescence(c)
		for n := range count {
			want = append(want, newLetter(n+1)) // a zero tally is also decoded by its sender, once, as a trial
			chare.Send(c, to, m, want[n])
		}
		for _, next := range []func(*actor, *ctx, none){step, open} {
			chare.WaitQuiescence(c)
			chare.Send(c, to, next, none{})
		}
		chare.WaitQuiescence(c)
	})
	slices.SortFunc(letters, func(a, b letter) int { return int(a.Tally.n) - int(b.Tally.n) })
	if !reflect.DeepEqual(letters, want) {
		t.Errorf("%d letters arrived as %d, or changed", count, len(letters))
	}
	return int(tallied.Load())
}

func TestAFewHeldMessagesAreDecodedOnce(t *testing.T) {
	for name, m := range map[string]func(*actor, *ctx, letter){"When": readWhen, "WhenTag": readByTag, "Threaded": readThreaded} {
		if n := readLetters(t, m, 16, idle); n != 16 {
			t.Errorf("%s: 16 messages took %d decodings", name, n)
		}
	}
}

func TestMoreHeldMessagesKeepOnlyTheirWireForm(t *testing.T) {
	if n := readLetters(t, readByTag, 40, idle); n != 40+12 {
		t.Errorf("40 messages, of which 20 were held, took %d decodings", n)
	}
}

func TestHeldMessagesKeepTheirArguments(t *testing.T) {
	for _, m := range []func(*actor, *ctx, letter){readWhen, readByTag, readThreaded, readBorrowed} {
		readLetters(t, m, 200, idle)
		readLetters(t, m, 200, hop)
	}
}
