package main

import (
	"net/http"
	"os"

	"github.com/charmgo-hpc/charmgo/chare"
)

type pool struct{ jobs, results chan int }

type Cell struct {
	n       int
	done    chan int    // want travel `^the state Cell \(travel/main.go:\d+\) cannot travel: its part done is a chan int; skip the field with the tag`
	log     *os.File    // want travel `its part log is a os.File`
	in, out *pool       // want travel `in.jobs` travel `out.jobs`
	server  http.Server // want travel `http.Server`
	next    *Cell
	skipped func() `chare:"-"`
}

type Job struct {
	Work []func() // want travel `the argument Job .* Work\[\] is a func\(\)`
}

func (*Cell) Take(*chare.Ctx, Job)         {}
func (*Cell) Run(*chare.Ctx, func())       {}
func (*Cell) Ask(*chare.Ctx, int) chan int { return nil }

type Box[E any] struct{ items []E }

func (*Box[E]) Init(*chare.Ctx, int) {}

func register[E any]() { chare.Entry((*Box[E]).Init) }

func registerSlices[E any]() { register[[]E]() }

type sender[V any] struct{ to chare.Callback[V] }

func (s sender[V]) send(c *chare.Ctx, v V) { s.to.Send(c, v) }

type Coded struct{ f func() }

func codec[T any]() {
	chare.RegisterCodec(func(*T) ([]byte, error) { return nil, nil }, func([]byte, *T) error { return nil })
}

var table = chare.NewReadonly[map[string]func()]() // want travel `the value map\[string\]func\(\) cannot travel`

func init() {
	chare.Entry((*Cell).Take)
	chare.Entry((*Cell).Run)    // want travel `the argument func\(\) cannot travel; send plain data`
	chare.Callable((*Cell).Ask) // want travel `the result chan int`
	chare.Entry((*Box[int]).Init)
	chare.Entry((*Box[chan int]).Init) // want travel `the state Box\[chan int\] cannot travel: its part items\[\]`
	registerSlices[string]()
	registerSlices[func()]() // want travel `func\(\)`
	codec[Coded]()
	register[Coded]()
	chare.RegisterType[chan int]() // want travel `chan int`
}

func main() {
	chare.Main(func(c *chare.Ctx) error {
		var ch chan int
		chare.Go(c, func() chan int { return ch }).Get(c)
		chare.Allgather(c, ch)                            // want travel `chan int`
		chare.Gather(c, ch, chare.Callback[[]chan int]{}) // want travel `chan int`
		chare.Channel[chan int]{}.Send(c, ch)             // want travel `chan int`
		sender[int]{}.send(c, 0)
		sender[chan int]{}.send(c, ch)     // want travel `chan int`
		return chare.Checkpoint(c, "", ch) // want travel `chan int`
	})
}
