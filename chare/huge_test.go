//go:build huge

package chare_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

const hugeBytes = 4<<30 + 4099

// hugeMarks calls mark at places all over the message. The rest stays untouched,
// so the sender's own slice takes little memory.
func hugeMarks(mark func(at int, value byte)) {
	for n, at := 0, hugeBytes-1; at >= 0; n, at = n+1, at-1_000_003 {
		mark(at, byte(1+n%251))
	}
}

type hugeLoad struct {
	data []byte
	done chare.Callback[int]
}

func init() {
	receive := func(_ *mover, c *ctx, p hugeLoad) {
		expect(c, "process", c.Node(), 1)
		expect(c, "bytes", len(p.data), hugeBytes)
		hugeMarks(func(at int, value byte) { expect(c, fmt.Sprint("byte ", at), p.data[at], value) })
		p.done.Send(c, len(p.data))
	}
	chare.Entry(receive).Borrowed()
	programs["huge"] = func() {
		chare.Main(func(c *ctx) error {
			p, done := hugeLoad{data: make([]byte, hugeBytes)}, chare.NewFuture[int](c)
			hugeMarks(func(at int, value byte) { p.data[at] = value })
			p.done = done.Callback()
			chare.Send(c, chare.New(c, idle, none{}, lastPE(c)), receive, p)
			fmt.Print(done.Get(c))
			return nil
		})
	}
}

// It needs 9 GiB of memory.
func TestSendAbove4GiB(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		t.Run(transport, func(t *testing.T) {
			job := jobtest.Job{Program: "huge", Args: []string{"+p2", "+transport", transport}, Timeout: 10 * time.Minute}
			if got := jobtest.Run(t, job).OK(t); got != fmt.Sprint(hugeBytes) {
				t.Errorf("%s bytes arrived", got)
			}
		})
	}
}
