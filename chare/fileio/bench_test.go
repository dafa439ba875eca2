package fileio_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/fileio"
)

const (
	benchMembers = 1000
	benchPEs     = 2
	memberBytes  = 1 << 30 / benchMembers
)

// plainly times a goroutine for each PE, which together do each member's access to one file, and then end.
func plainly(b *testing.B, file *os.File, access func(member int) error, end func() error) time.Duration {
	var wg sync.WaitGroup
	errs, began := make([]error, benchPEs), time.Now()
	for pe := range benchPEs {
		wg.Go(func() {
			for member := pe; member < benchMembers && errs[pe] == nil; member += benchPEs {
				errs[pe] = access(member)
			}
		})
	}
	wg.Wait()
	check(b, errors.Join(errors.Join(errs...), end(), file.Close()))
	return time.Since(began)
}

// collectively times a call by all members.
func collectively(b *testing.B, call func(c *ctx, rank int) error) (took time.Duration) {
	check(b, chare.Run(chare.Config{PEs: benchPEs}, onMembers(benchMembers, func(c *ctx, rank int) {
		chare.Barrier(c)
		began := time.Now()
		if err := call(c, rank); err != nil {
			c.Abort(err)
		}
		chare.Barrier(c)
		if rank == 0 {
			took = time.Since(began)
		}
	})))
	return took
}

// BenchmarkGiB reports fileio's speed over that of plain writes, which are synced too, and of plain reads into
// new memory, from a warm cache. Each is the median ratio.
func BenchmarkGiB(b *testing.B) {
	path, runs := filepath.Join(b.TempDir(), "file"), make([][]byte, benchMembers)
	data := bytes.Repeat([]byte("a record of some forty bytes, or nearly\n"), 1<<30/40+1)
	part := func(member int) []byte { return data[member*memberBytes:][:memberBytes] }
	forget := func() { clear(runs); debug.FreeOSMemory() }
	var writes, reads []float64
	for b.Loop() {
		file, err := os.Create(path)
		check(b, err)
		plainWrite := plainly(b, file, func(member int) error {
			_, err := file.WriteAt(part(member), int64(member)*memberBytes)
			return err
		}, file.Sync)
		forget()
		file, err = os.Open(path)
		check(b, err)
		plainRead := plainly(b, file, func(member int) error {
			runs[member] = make([]byte, memberBytes)
			_, err := file.ReadAt(runs[member], int64(member)*memberBytes)
			return err
		}, func() error { return nil })
		check(b, os.Remove(path))
		write := collectively(b, func(c *ctx, rank int) error { return fileio.WriteOrdered(c, path, part(rank)) })
		forget()
		read := collectively(b, func(c *ctx, rank int) (err error) {
			runs[rank], err = fileio.ReadSplit(c, path, '\n')
			return err
		})
		check(b, os.Remove(path))
		writes, reads = append(writes, float64(plainWrite)/float64(write)), append(reads, float64(plainRead)/float64(read))
	}
	b.ReportMetric(slices.Sorted(slices.Values(writes))[len(writes)/2], "write/plain")
	b.ReportMetric(slices.Sorted(slices.Values(reads))[len(reads)/2], "read/plain")
}
