package fileio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

// ReadSplit gives each member a run of whole records of a file, of nearly equal
// bytes. A record ends with sep, which it includes, or at the end of the file. So
// in rank order the runs are the file. A run is empty if no record starts in that
// member's share.
//
// The path must name a regular file. It is an error if that changes meanwhile.
func ReadSplit(c *chare.Ctx, path string, sep byte, opts ...chare.Option) ([]byte, error) {
	m := join(c, readSplitCall(fmt.Sprintf("ReadSplit(%q, %q)", path, sep)), opts)
	s := m.begin(func() start { return examine(path) })
	if s.Err != nil {
		return nil, s.Err
	}
	f := share(s.ID, func() (*os.File, error) { return os.Open(path) })
	defer f.abandon()
	var run []byte
	err := m.agree(m.offPE(func() error {
		return f.use(func(file *os.File) (err error) {
			run, err = readRun(file, s.Was.Size, m.bound(s.Was.Size, m.rank), m.bound(s.Was.Size, m.rank+1), sep)
			return err
		})
	}))
	var closing error
	if f.claim() {
		closing = m.offPE(func() error { return f.use(s.Was.closeIfUnchanged) })
	}
	if closing = m.agree(closing); closing != nil { // which explains a read that fell short
		return nil, closing
	}
	if err != nil {
		return nil, err
	}
	return run, nil
}

// version tells a file from a later one at its path.
type version struct{ Size, Modified int64 }

func versionOf(info fs.FileInfo) version { return version{info.Size(), info.ModTime().UnixNano()} }

func examine(path string) start {
	info, err := os.Stat(path)
	if err != nil {
		return start{Err: err}
	}
	return start{Was: versionOf(info), Err: requireRegular("read", path, info)}
}

var errChanged = errors.New("the file changed while it was read, or is not the same one in every process")

func (v version) closeIfUnchanged(file *os.File) error {
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// All processes have opened theirs by now. So they have the same one, if each is still at the path.
	atPath, err := os.Stat(file.Name())
	beyond, _ := file.ReadAt(make([]byte, 1), v.Size) // one in /proc has bytes beyond its size
	if err != nil || !os.SameFile(info, atPath) || beyond > 0 || versionOf(info) != v {
		return &fs.PathError{Op: "read", Path: file.Name(), Err: errChanged}
	}
	return nil
}

// bound returns where a rank's share of so many bytes begins.
func (m member) bound(size int64, rank int) int64 {
	hi, lo := bits.Mul64(uint64(size), uint64(rank))
	at, _ := bits.Div64(hi, lo, uint64(m.size))
	return int64(at)
}

// overhang is how far a member first looks beyond its share for the end of its last record.
const overhang = 4 << 10

// readRun returns the records that start from lo up to hi. Only a member that has one reads beyond
// its share, so a very long record is not read again by all whose shares it covers.
func readRun(file io.ReaderAt, size, lo, hi int64, sep byte) ([]byte, error) {
	if lo == hi {
		return nil, nil
	}
	from := max(lo-1, 0) // a record starts at lo if the byte before it ends one
	data, err := appendFrom(file, nil, from, min(hi+overhang, size)-from)
	if err != nil {
		return nil, err
	}
	first, end := 0, int(hi-1-from) // no record that starts after end is this member's
	if lo > 0 {
		first = 1 + bytes.IndexByte(data[:end], sep)
	}
	if lo > 0 && first == 0 {
		return nil, nil
	}
	for {
		if i := bytes.IndexByte(data[end:], sep); i >= 0 {
			return data[first : end+i+1], nil
		}
		end = len(data)
		next := from + int64(end)
		if next == size {
			return data[first:], nil
		}
		if data, err = appendFrom(file, data, next, min(max(next-hi, overhang), size-next)); err != nil {
			return nil, err
		}
	}
}

func appendFrom(file io.ReaderAt, data []byte, at, n int64) ([]byte, error) {
	data = slices.Grow(data, int(n))
	_, err := file.ReadAt(data[len(data):][:n], at)
	return data[:len(data)+int(n)], err
}
