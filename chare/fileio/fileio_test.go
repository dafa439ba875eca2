package fileio_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/chare/fileio"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

type ctx = chare.Ctx

type worker struct{}

// work is what the members of the running test do. The PEs of a test share it.
var work func(c *ctx, rank int)

func init() { chare.Entry((*worker).Work).Threaded() }

func (*worker) Work(c *ctx, done chare.Callback[chare.None]) {
	work(c, c.Index()[0])
	chare.Arrive(c, done)
}

// onMembers returns the body that runs do on each of n members.
func onMembers(n int, do func(c *ctx, rank int)) func(*ctx) error {
	work = do
	return func(c *ctx) error {
		done := chare.NewFuture[chare.None](c)
		chare.NewArray(c, chare.Shape{n}, (*worker).Work, done.Callback(), chare.Placed(chare.RoundRobin()))
		done.Get(c)
		return nil
	}
}

func simulate(t *testing.T, n int, do func(c *ctx, rank int)) {
	t.Helper()
	charetest.Run(t, charetest.Config{PEs: 4, PEsPerNode: 2, Seeds: 2}, onMembers(n, do))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileWith(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a file")
	check(t, os.WriteFile(path, []byte(text), 0o640))
	return path
}

// expectOnly fails unless a file has some text, and is alone in its folder.
func expectOnly(t testing.TB, path, text string) {
	t.Helper()
	got, err := os.ReadFile(path)
	all, _ := os.ReadDir(filepath.Dir(path))
	if err != nil || string(got) != text || len(all) != 1 {
		t.Errorf("the file has %.40q, want %.40q; its folder has %v: %v", got, text, all, err)
	}
}

var programs = map[string]func(){}

func TestMain(m *testing.M) {
	jobtest.Dispatch(programs)
	os.Exit(m.Run())
}

func TestTheRunsAreTheFileInWholeRecordsOfNearlyEqualBytes(t *testing.T) {
	texts := []string{"", "\n", "no end", "\n\n\n\n\n\n\n\n", "a\r\nb\r\n\r\nc", strings.Repeat("x", 50_000) + "\nend\n"}
	r := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		var text strings.Builder
		for longest := 1 << r.IntN(15); text.Len() < 4*longest; {
			text.WriteString(strings.Repeat("r", r.IntN(longest)) + "\n")
		}
		texts = append(texts, text.String()+"tail"[:r.IntN(2)*4])
	}
	for _, text := range texts {
		path, runs := fileWith(t, text), make([]string, 1+r.IntN(12))
		simulate(t, len(runs), func(c *ctx, rank int) {
			run, err := fileio.ReadSplit(c, path, '\n')
			check(t, err)
			runs[rank] = string(run)
		})
		longest, at := 0, 0
		for record := range strings.Lines(text) {
			longest = max(longest, len(record))
		}
		for rank, run := range runs {
			at += len(run)
			if at < len(text) && run != "" && !strings.HasSuffix(run, "\n") || len(run) > len(text)/len(runs)+longest {
				t.Errorf("rank %d of %d has %d of %d bytes, which end with %q", rank, len(runs), len(run), len(text), run[len(run)-1:])
			}
		}
		if strings.Join(runs, "") != text {
			t.Errorf("%d runs are not the file %.40q", len(runs), text)
		}
	}
}

func TestDataIsWrittenInTheOrderOfASection(t *testing.T) {
	paths := []string{fileWith(t, "a longer text that was there before"), filepath.Join(t.TempDir(), "new")}
	simulate(t, 7, func(c *ctx, rank int) {
		over := chare.Over(chare.Split[worker](c, rank%2, -rank))
		data := bytes.Repeat([]byte{'0' + byte(rank)}, rank)
		check(t, fileio.WriteOrdered(c, paths[rank%2], data, over, chare.Tag(3)))
		if run, err := fileio.ReadSplit(c, paths[rank%2], '!', over); err != nil || rank < 5 && run != nil {
			t.Errorf("rank %d read %q, %v", rank, run, err)
		}
	})
	expectOnly(t, paths[0], "666666444422")
	expectOnly(t, paths[1], "555553331")
	if info, _ := os.Stat(paths[0]); runtime.GOOS != "windows" && info.Mode() != 0o640 {
		t.Errorf("the file's mode became %v", info.Mode())
	}
}

func TestALinkStaysOne(t *testing.T) {
	links := t.TempDir()
	for name, target := range map[string]string{"old": fileWith(t, "old"), "dangling": filepath.Join(t.TempDir(), "new")} {
		link := filepath.Join(links, name)
		relative, err := filepath.Rel(links, target)
		check(t, errors.Join(err, os.Symlink(relative, link)))
		simulate(t, 2, func(c *ctx, _ int) { check(t, fileio.WriteOrdered(c, link, []byte("ab"))) })
		expectOnly(t, target, "abab")
		if info, err := os.Lstat(link); err != nil || info.Mode()&fs.ModeSymlink == 0 {
			t.Errorf("%s is no longer a link: %v", name, err)
		}
	}
}

func TestEveryMemberGetsTheSameError(t *testing.T) {
	dir := t.TempDir()
	read := func(c *ctx, path string) error { _, err := fileio.ReadSplit(c, path, '\n'); return err }
	write := func(c *ctx, path string) error { return fileio.WriteOrdered(c, path, []byte("new")) }
	for _, each := range []struct {
		call func(*ctx, string) error
		path string
		want error
	}{
		{read, filepath.Join(dir, "missing"), fs.ErrNotExist}, {write, filepath.Join(dir, "missing", "file"), fs.ErrNotExist},
		{read, dir, fs.ErrInvalid}, {write, dir, fs.ErrInvalid}, {read, "", fs.ErrNotExist}, {write, "", fs.ErrNotExist},
	} {
		texts := make([]string, 5)
		simulate(t, len(texts), func(c *ctx, rank int) {
			err := each.call(c, each.path)
			if !errors.Is(err, each.want) || !strings.Contains(err.Error(), each.path) {
				t.Errorf("%q: rank %d got %v, want %v", each.path, rank, err, each.want)
			}
			texts[rank] = fmt.Sprint(err)
		})
		if len(slices.Compact(texts)) != 1 {
			t.Errorf("the errors differ: %q", texts)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v was left", left)
	}
}

func TestMembersThatDisagreeAbort(t *testing.T) {
	path := fileWith(t, "old")
	for want, other := range map[string]func(c *ctx){
		`rank 2 called ReadSplit("other", '\n')`:              func(c *ctx) { _, _ = fileio.ReadSplit(c, "other", '\n') },
		fmt.Sprintf(`rank 2 called ReadSplit(%q, ',')`, path): func(c *ctx) { _, _ = fileio.ReadSplit(c, path, ',') },
		"Share[fileio.writeOrderedCall]":                      func(c *ctx) { _ = fileio.WriteOrdered(c, path, nil) },
		"Barrier":                                             func(c *ctx) { chare.Barrier(c) },
	} {
		err := charetest.Simulate(charetest.Config{}, 1, onMembers(3, func(c *ctx, rank int) {
			if rank == 2 {
				other(c)
			} else {
				_, _ = fileio.ReadSplit(c, path, '\n')
			}
		}))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(strings.ToLower(err.Error()), "readsplit") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	err := charetest.Simulate(charetest.Config{}, 1, onMembers(3, func(c *ctx, rank int) {
		_ = fileio.WriteOrdered(c, path+"ab"[:rank], nil)
	}))
	if err == nil || !strings.Contains(err.Error(), "members disagree: rank 0 called WriteOrdered(") {
		t.Errorf("got %v", err)
	}
	expectOnly(t, path, "old")
}
