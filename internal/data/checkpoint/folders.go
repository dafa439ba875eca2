package checkpoint

import (
	"errors"
	"path/filepath"
	"slices"
	"sync"
)

// maxFolders bounds the open files of a job that takes each checkpoint in a new folder.
const maxFolders = 16

// Folders is those that one job keeps other jobs out of. It is safe for concurrent use, and empty
// when zero.
type Folders struct {
	mu     sync.Mutex
	held   []*lease // the last one used is last
	closed bool
}

// Claim makes dir if need be, and keeps it for the job until [Folders.Close]. It fails with
// errTaken if another job has it. undo gives it up again, unless the job had it before.
func (all *Folders) Claim(dir string) (undo func(), err error) { return all.claim(dir, thisHost()) }

func (all *Folders) claim(dir string, h host) (undo func(), err error) {
	if dir == "" {
		return nil, errors.New("the folder's name is empty")
	}
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if all.renew(dir) {
		return func() {}, nil
	}
	l, err := h.acquire(dir)
	if err != nil {
		return nil, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.held = append(all.held, l)
	all.trim()
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.drop(l)
	}, nil
}

// renew reports whether the job has dir, under whatever name.
func (all *Folders) renew(dir string) bool {
	path := filepath.Join(dir, lockName)
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, l := range slices.Clone(all.held) {
		if l.isAt(path) {
			all.held = append(slices.DeleteFunc(all.held, func(other *lease) bool { return other == l }), l)
			return true
		}
		if l.path == path { // the folder has been deleted or renamed, or another job has taken it
			all.drop(l)
		}
	}
	return false
}

func (all *Folders) drop(l *lease) {
	if i := slices.Index(all.held, l); i >= 0 {
		all.held = slices.Delete(all.held, i, i+1)
		l.end()
	}
}

func (all *Folders) trim() {
	for len(all.held) > maxFolders || all.closed && len(all.held) > 0 {
		all.drop(all.held[0])
	}
}

// Close gives up every folder.
func (all *Folders) Close() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.closed = true
	all.trim()
}
