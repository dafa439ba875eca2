// Package fileio reads and writes one file from all the members of an array, a
// group or a section at once.
//
// [ReadSplit] and [WriteOrdered] are collectives, with the rules and options of
// [chare.Barrier], and they need ranks. Each is several rounds, so meanwhile the
// chare's other methods must not contribute under the same section and tag. The
// first is a [chare.Share], and the runtime's messages call it that.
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

// start is what rank 0 finds out before the others touch the file.
type start struct {
	ID   uint64
	Path string // of the file that they open
	Was  version
	Err  error
}

// The first round of each call shares one of these. So a member that calls another collective is told of it by name.
type (
	readSplitCall    string
	writeOrderedCall string
)

// join compares the members' calls, as they are written.
func join[Call ~string](c *chare.Ctx, call Call, opts []chare.Option) member {
	first := call
	chare.Share(c, 0, &first, opts...)
	rank, size := chare.Rank(c, opts...)
	if first != call {
		c.Abort(fmt.Errorf("members disagree: rank 0 called %s, and rank %d called %s", first, rank, call))
	}
	chare.Barrier(c, opts...) // so that no file is made for a job that is about to abort
	return member{c, opts, rank, size}
}

// begin has rank 0 prepare a call, off its PE, and tells the others.
func (m member) begin(prepare func() start) start {
	var s start
	if m.rank == 0 {
		s = chare.Go(m.c, prepare).Get(m.c)
		s.ID = rand.Uint64()
	}
	chare.Share(m.c, 0, &s, m.opts...)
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
