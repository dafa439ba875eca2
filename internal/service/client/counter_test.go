package client_test

import (
	"context"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

type (
	ctx  = chare.Ctx
	none = chare.None
)

var (
	background = context.Background()
	programs   = map[string]func(){}
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(programs)
	goleak.VerifyTestMain(m)
}

const numCounters = 8

type counter struct {
	n    int
	open bool
}

func init() {
	chare.Entry((*counter).Init)
	chare.Entry((*counter).Open)
	chare.Callable((*counter).Add)
	chare.Callable((*counter).AddAndMove)
	chare.Callable((*counter).AddOnceOpen).When(func(k *counter, _ int) bool { return k.open })
}

func (*counter) Init(*ctx, none) {}

func (k *counter) Open(*ctx, none) { k.open = true }

func (k *counter) Add(_ *ctx, n int) int {
	k.n += n
	return k.n
}

func (k *counter) AddAndMove(c *ctx, n int) int {
	c.MigrateTo((c.PE() + 1) % c.NumPEs())
	return k.Add(c, n)
}

func (k *counter) AddOnceOpen(c *ctx, n int) int { return k.Add(c, n) }

func newCounters(c *ctx) chare.Array[counter] {
	return chare.NewArray(c, chare.Shape{numCounters}, (*counter).Init, none{})
}

// start returns the client of a new job, which the test's end closes.
func start(t testing.TB, pes int, args ...string) *chare.Client {
	t.Helper()
	cl, err := chare.Start(chare.Config{PEs: pes, Args: args})
	must(t, err)
	t.Cleanup(func() { _ = cl.Close() }) // the tests that mind check it
	return cl
}

func startCounters(t testing.TB, pes int, args ...string) (cl *chare.Client, counters chare.Array[counter]) {
	t.Helper()
	cl = start(t, pes, args...)
	do(t, cl, func(c *ctx) { counters = newCounters(c) })
	return cl, counters
}

func do(t testing.TB, cl *chare.Client, f func(*ctx)) {
	t.Helper()
	must(t, cl.Do(background, func(c *ctx) error {
		f(c)
		return nil
	}))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustSay(t testing.TB, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got the error %v, want one with %q", err, text)
		}
	}
}
