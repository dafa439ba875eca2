package main

import (
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/fileio"
	"github.com/charmgo-hpc/charmgo/chare/task"
)

type Job struct {
	Run func() // want travel `^the argument Job .* its part Run`
}

var (
	inputs = slices.Values([]int{1, 2})
	total  int

	squares = task.Register(square)
	nested  = task.Register(func(c *chare.Ctx, n int) (int, error) {
		for r := range squares.Map(c, inputs) {
			n += r
		}
		return n, nil
	})
	_ = task.Register(careless)
	_ = task.Register(func(*chare.Ctx, Job) (int, error) { return 0, nil })
	_ = task.Register(func(*chare.Ctx, int) (chan int, error) { return nil, nil }) // want travel `^the result chan int`
)

func square(_ *chare.Ctx, n int) (int, error) { return n * n, nil }

func cube(_ *chare.Ctx, n int) (int, error) { return n * n * n, nil }

func careless(c *chare.Ctx, n int) (int, error) {
	total += n             // want global `^the task careless writes the package variable total`
	time.Sleep(1)          // want block `^the task careless blocks`
	go func() { c.PE() }() // want ctx `a goroutine`
	return n, nil
}

type Cell struct {
	mu      sync.Mutex
	n       int
	pool    *task.Func[int, int]  // want travel `its part pool is a task.Func\[int, int\]; skip .* in a package variable$`
	results iter.Seq2[int, error] `chare:"-"`
}

func (cell *Cell) Hasty(c *chare.Ctx, _ int) {
	for r := range squares.Map(c, inputs) { // want wait `^the entry Cell.Hasty is not threaded, but waits in task.Func.Map;`
		cell.n += r
	}
	squares.MapUnordered(c, inputs) // want wait `task.Func.MapUnordered`
	fileio.ReadSplit(c, "", 0)      // want wait `waits in fileio.ReadSplit;`
}

func (cell *Cell) Escapes(c *chare.Ctx, _ int) {
	cell.results = squares.Map(c, inputs)         // want ctx `the chare's state \(results\)`
	_, stop := iter.Pull2(squares.Map(c, inputs)) // want ctx `a sequence given to iter.Pull, .*; range over the sequence in the method$`
	stop()
	results := squares.MapUnordered(c, inputs)
	go func() { // want ctx `a goroutine`
		for range results {
		}
	}()
}

func (cell *Cell) Locked(c *chare.Ctx, _ int) {
	results := squares.Map(c, inputs)
	cell.mu.Lock()
	defer cell.mu.Unlock()
	for r := range results { // want mutex `task.Func.Map`
		cell.n += r
	}
}

func (cell *Cell) Fine(c *chare.Ctx, _ int) {
	cell.mu.Lock()
	results := nested.Map(c, func(yield func(int) bool) { yield(c.PE()) })
	cell.mu.Unlock()
	for r, err := range results {
		cell.mu.Lock()
		cell.n += r
		cell.mu.Unlock()
		go func() { println(r, err) }()
	}
	_, stop := iter.Pull(inputs)
	stop()
}

func (*Cell) Late(*chare.Ctx, int) {}

func registerLate() { chare.Entry((*Cell).Late) }

func main() {
	chare.Entry((*Cell).Hasty)
	chare.Entry((*Cell).Escapes).Threaded()
	chare.Entry((*Cell).Locked).Threaded()
	chare.Entry((*Cell).Fine).Threaded()
	chare.Main(func(c *chare.Ctx) error {
		for r := range task.Register(square).Map(c, inputs) {
			total += r
		}
		for range task.Register(cube).Map(c, inputs) { // want unregistered `^the task cube is registered after the job has started; call task.Register at package level`
		}
		registerLate()
		chare.New(c, (*Cell).Late, 0) // want unregistered `^the entry Cell.Late is registered after the job has started; add chare.Entry\(\(\*Cell\).Late\) to an init function$`
		return nil
	})
}
