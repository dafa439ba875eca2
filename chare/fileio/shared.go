package fileio

import (
	"os"
	"sync"
)

// accessesAtOnce bounds the reads or writes of one file in a process, since each takes a thread.
const accessesAtOnce = 16

// shared is a file that the members of one process use in one call. The first to need it opens it.
type shared struct {
	id    uint64
	open  func() (*os.File, error)
	turns chan struct{}
}

// inUse has this process's, by the ID of their call.
var inUse sync.Map

// share returns the file of a call. Some member of the process must claim and close it, once all are done.
func share(id uint64, open func() (*os.File, error)) *shared {
	f, ok := inUse.Load(id)
	if !ok {
		f, _ = inUse.LoadOrStore(id, &shared{id, sync.OnceValues(open), make(chan struct{}, accessesAtOnce)})
	}
	return f.(*shared)
}

// use calls access with the open file. It blocks.
func (f *shared) use(access func(*os.File) error) error {
	f.turns <- struct{}{}
	defer func() { <-f.turns }()
	file, err := f.open()
	if err != nil {
		return err
	}
	return access(file)
}

// claim reports true to the first that calls it.
func (f *shared) claim() bool { return inUse.CompareAndDelete(f.id, f) }

// abandon is deferred, for a job that ends during the call. The collector then closes the file.
func (f *shared) abandon() { f.claim() }
