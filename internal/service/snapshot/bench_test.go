package snapshot_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

const (
	benchBytes  = 1 << 30
	benchBlocks = 64
	benchPEs    = 2
)

type slab struct{ values []float64 }

func init() { chare.Entry((*slab).Init) }

func (s *slab) Init(*ctx, none) {
	s.values = make([]float64, benchBytes/benchBlocks/8)
	for i := range s.values {
		s.values[i] = float64(i)
	}
}

// inParallel times work on one file for each PE, as a checkpoint has.
func inParallel(b *testing.B, dir string, work func(path string, n int) error) time.Duration {
	var wg sync.WaitGroup
	errs, start := make([]error, benchPEs), time.Now()
	for n := range benchPEs {
		wg.Go(func() { errs[n] = work(filepath.Join(dir, fmt.Sprint(n)), n) })
	}
	wg.Wait()
	check(b, errors.Join(errs...))
	return time.Since(start)
}

// plainFiles writes and syncs as many bytes, then reads them into new memory.
func plainFiles(b *testing.B) (write, read time.Duration) {
	dir, blocks := b.TempDir(), make([][]byte, benchBlocks)
	defer os.RemoveAll(dir)
	for i := range blocks {
		blocks[i] = make([]byte, benchBytes/benchBlocks)
		for j := 0; j < len(blocks[i]); j += 512 {
			blocks[i][j] = 1
		}
	}
	write = inParallel(b, dir, func(path string, n int) error {
		f, err := os.Create(path)
		for i := n; i < benchBlocks && err == nil; i += benchPEs {
			_, err = f.Write(blocks[i])
		}
		return errors.Join(err, f.Sync(), f.Close())
	})
	clear(blocks)
	debug.FreeOSMemory()
	return write, inParallel(b, dir, func(path string, n int) error {
		f, err := os.Open(path)
		for i := n; i < benchBlocks && err == nil; i += benchPEs {
			blocks[i] = make([]byte, benchBytes/benchBlocks)
			_, err = io.ReadFull(f, blocks[i])
		}
		return errors.Join(err, f.Close())
	})
}

// allocated bounds the growth of the heap's peak from above.
func allocated() float64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.TotalAlloc)
}

// BenchmarkGiB reports the speed of a checkpoint and a restart as a share of that of plain files,
// and the memory that each takes beyond the state as a share of the state.
func BenchmarkGiB(b *testing.B) {
	var plainWrite, plainRead, write, read time.Duration
	var writeGrowth, readGrowth float64
	for b.Loop() {
		w, r := plainFiles(b)
		plainWrite, plainRead = plainWrite+w, plainRead+r
		dir := b.TempDir()
		debug.FreeOSMemory()
		check(b, chare.Run(chare.Config{PEs: benchPEs}, func(c *ctx) error {
			chare.NewArray(c, chare.Shape{benchBlocks}, (*slab).Init, none{})
			chare.WaitQuiescence(c)
			before, start := allocated(), time.Now()
			err := chare.Checkpoint(c, dir, none{})
			write, writeGrowth = write+time.Since(start), max(writeGrowth, allocated()-before)
			return err
		}))
		debug.FreeOSMemory()
		before, start := allocated(), time.Now()
		check(b, resume(dir, benchPEs, func(*ctx, none) {
			read, readGrowth = read+time.Since(start), max(readGrowth, allocated()-before-benchBytes)
		}))
		check(b, os.RemoveAll(dir))
	}
	b.ReportMetric(float64(b.N)/write.Seconds(), "write-GiB/s")
	b.ReportMetric(float64(b.N)/read.Seconds(), "read-GiB/s")
	b.ReportMetric(100*plainWrite.Seconds()/write.Seconds(), "%plain-write")
	b.ReportMetric(100*plainRead.Seconds()/read.Seconds(), "%plain-read")
	b.ReportMetric(100*writeGrowth/benchBytes, "%memory-write")
	b.ReportMetric(100*readGrowth/benchBytes, "%memory-read")
}
