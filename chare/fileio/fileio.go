// Package fileio reads and writes one file from all the members of an array, a
// group or a section at once.
//
// [ReadSplit] and [WriteOrdered] are collectives, with the rules and options of
// [chare.Barrier], and they need ranks. Each is several rounds, so meanwhile the
// chare's other methods must not contribute under the same section and tag.
//
// All processes must see the path, and members that give different paths abort.
// Every member gets the same error, on which errors.Is works. A process opens the
// file once for all its members, and the disk is used off the PEs.
//
// The package uses only what package chare exports.
package fileio

import (
	"fmt"
	"io/fs"
	"math/rand/v2"

	"github.com/charmgo-hpc/charmgo/chare"
)

// member is the caller's part in one call.
type member struct {
	c          *chare.Ctx
	opts       []chare.Option
	rank, size int
}

func newMember(c *chare.Ctx, opts []chare.Option) member {
	rank, size := chare.Rank(c, opts...)
	return member{c, opts, rank, size}
}

// start is what rank 0 finds out before the others touch the file.
type start struct {
	Call string // as written, for the others to compare with theirs
	ID   uint64
	Path string // of the file that they open
	Was  version
	Err  error
}

// begin has rank 0 prepare a call, off its PE, and tells the others.
func (m member) begin(call string, prepare func() start) start {
	var s start
	if m.rank == 0 {
		s = chare.Go(m.c, prepare).Get(m.c)
		s.Call, s.ID = call, rand.Uint64()
	}
	chare.Share(m.c, 0, &s, m.opts...)
	if s.Call != call {
		m.c.Abort(fmt.Errorf("members disagree: rank 0 called %s, and rank %d called %s", s.Call, m.rank, call))
	}
	return s
}

// offPE runs work that blocks.
func (m member) offPE(work func() error) error { return chare.Go(m.c, work).Get(m.c) }

// agree returns the error of the lowest rank that has one, once all have come here.
func (m member) agree(err error) error {
	failed := m.size
	if err != nil {
		failed = m.rank
	}
	chare.AllreduceInto(m.c, &failed, chare.Min[int](), m.opts...)
	if failed < m.size {
		chare.Share(m.c, failed, &err, m.opts...)
	}
	return err
}

// requireRegular refuses what has no fixed bytes, such as a folder or a pipe.
func requireRegular(op, path string, info fs.FileInfo) error {
	if info.Mode().IsRegular() {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: fmt.Errorf("not a regular file: %w", fs.ErrInvalid)}
}
