//go:build huge && linux

package chare_test

import (
	"fmt"
	"strconv"
	"syscall"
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

func (p hugeLoad) check(c *ctx) {
	expect(c, "process", c.Node(), 1)
	expect(c, "bytes", len(p.data), hugeBytes)
	hugeMarks(func(at int, value byte) { expect(c, fmt.Sprint("byte ", at), p.data[at], value) })
	p.done.Send(c, peakKiB())
}

// peakKiB returns the most memory that this process has had.
func peakKiB() int {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return int(usage.Maxrss)
}

// hugeProgram sends the load as wrap makes it, and prints the sum of the processes' peaks.
func hugeProgram[A any](wrap func(hugeLoad) A, receive func(*mover, *ctx, A)) func() {
	chare.Entry(receive).Borrowed()
	return func() {
		chare.Main(func(c *ctx) error {
			p, done := hugeLoad{data: make([]byte, hugeBytes)}, chare.NewFuture[int](c)
			hugeMarks(func(at int, value byte) { p.data[at] = value })
			p.done = done.Callback()
			chare.Send(c, chare.New(c, idle, none{}, lastPE(c)), receive, wrap(p))
			fmt.Print(done.Get(c) + peakKiB())
			return nil
		})
	}
}

func (*mover) TakeHuge(c *ctx, p hugeLoad)         { p.check(c) }
func (*mover) TakeHugePointer(c *ctx, p *hugeLoad) { p.check(c) }

func init() {
	programs["huge"] = hugeProgram(func(p hugeLoad) hugeLoad { return p }, (*mover).TakeHuge)
	programs["huge pointer"] = hugeProgram(func(p hugeLoad) *hugeLoad { return &p }, (*mover).TakeHugePointer)
}

// sendHuge returns the peak memory of a job that checks what it has sent. It needs 9 GiB.
func sendHuge(t testing.TB, program, transport string) float64 {
	job := jobtest.Job{Program: program, Args: []string{"+p2", "+transport", transport}, Timeout: 10 * time.Minute}
	peak, err := strconv.ParseFloat(jobtest.Run(t, job).OK(t), 64)
	if err != nil {
		t.Fatal(err)
	}
	return peak
}

func TestSendAbove4GiB(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		t.Run(transport, func(t *testing.T) {
			sendHuge(t, "huge", transport)
			sendHuge(t, "huge pointer", transport)
		})
	}
}

func BenchmarkPeakOf4GiBBehindAPointer(b *testing.B) {
	for _, transport := range jobtest.Transports() {
		b.Run(transport, func(b *testing.B) {
			plain, pointer := sendHuge(b, "huge", transport), sendHuge(b, "huge pointer", transport)
			b.ReportMetric(plain/(1<<20), "plain-GiB")
			b.ReportMetric(pointer/plain, "pointer/plain")
			if pointer > 1.05*plain {
				b.Errorf("behind a pointer the slice takes %.2f times the memory", pointer/plain)
			}
		})
	}
}
