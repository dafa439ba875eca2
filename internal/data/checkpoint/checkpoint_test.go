package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

type block struct {
	step   int
	values []float64
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// prepare writes two parts of two blocks each, and does not commit them.
func prepare(t testing.TB, dir string, step int) *Manifest {
	t.Helper()
	id, err := Begin(dir)
	check(t, err)
	m := &Manifest{ID: id, Program: "demo\x1b[2J", PEs: 2, Processes: 1, Contents: []Item{{"array", "main.Block", 4, 100}}}
	for n := range 2 {
		w, err := Create(dir, id, n)
		check(t, err)
		for i := range 2 {
			_, err := w.Write(Key{1, uint64(n), uint64(i)}, ValueOf(&block{step, []float64{float64(n), float64(i)}}))
			check(t, err)
		}
		part, err := w.Finish()
		check(t, err)
		m.Parts = append(m.Parts, part)
	}
	return m
}

func loadAll(dir string) (map[Key]block, error) {
	m, err := ReadManifest(dir)
	if err != nil {
		return nil, err
	}
	blocks := map[Key]block{}
	for n := range m.Parts {
		r, err := m.Open(dir, n)
		if err != nil {
			return nil, err
		}
		defer r.Close()
		for rec := range r.Records() {
			var b block
			if err := r.Read(rec, func(next func(Value) error) error { return next(ValueOf(&b)) }); err != nil {
				return nil, err
			}
			blocks[rec.Key] = b
		}
	}
	return blocks, nil
}

func wantStep(t *testing.T, dir string, step int) {
	t.Helper()
	blocks, err := loadAll(dir)
	check(t, err)
	if b := blocks[Key{1, 1, 0}]; len(blocks) != 4 || b.step != step || !slices.Equal(b.values, []float64{1, 0}) {
		t.Errorf("got %v, want step %d", blocks, step)
	}
}

func files(t testing.TB, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*"))
	check(t, err)
	return paths
}

func TestPreviousCheckpointStaysUntilCommit(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	check(t, Commit(dir, prepare(t, dir, 1)))
	prepare(t, dir, 2) // as if killed here
	wantStep(t, dir, 1)

	m := prepare(t, dir, 3)
	check(t, os.Remove(m.ID.partPath(dir, 1)))
	wantError(t, Commit(dir, m), "-1.part is missing", "same folder")
	wantStep(t, dir, 1)

	check(t, Commit(dir, prepare(t, dir, 4)))
	wantStep(t, dir, 4)
	if left := files(t, dir); len(left) != 3 {
		t.Errorf("left %v", left)
	}
}

func TestARenameThatReportsFailure(t *testing.T) {
	lost := errors.New("the reply was lost")
	for name, tc := range map[string]struct {
		effect      func(from, to string) error
		want        error
		step, files int
	}{
		"did not happen":    {func(string, string) error { return nil }, lost, 1, 3},
		"happened":          {os.Rename, nil, 2, 3},
		"is not to be seen": {func(from, _ string) error { return os.Remove(from) }, lost, 1, 5},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			check(t, Commit(dir, prepare(t, dir, 1)))
			err := commit(dir, prepare(t, dir, 2), func(from, to string) error {
				check(t, tc.effect(from, to))
				return lost
			})
			if left := files(t, dir); !errors.Is(err, tc.want) || len(left) != tc.files {
				t.Errorf("got error %v and %v, want %v and %d files", err, left, tc.want, tc.files)
			}
			wantStep(t, dir, tc.step)
		})
	}
}

func TestEachStepIsOnDiskBeforeTheNext(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it cannot sync a folder")
	}
	top := t.TempDir()
	dir := filepath.Join(top, "new")
	var synced []string
	sizes := map[string]int64{}
	realSync := syncFile
	defer func() { syncFile = realSync }()
	syncFile = func(f *os.File) error {
		var current ID
		if m, err := ReadManifest(dir); err == nil {
			current = m.ID
		}
		info, err := f.Stat()
		check(t, err)
		sizes[f.Name()] = info.Size()
		synced = append(synced, fmt.Sprint(f.Name(), " ", current, " ", len(files(t, dir))))
		return realSync(f)
	}
	old := prepare(t, dir, 1)
	check(t, Commit(dir, old))
	if !strings.HasPrefix(synced[0], top+" ") {
		t.Errorf("the new folder's name was not synced first: %q", synced)
	}

	synced = nil
	m := prepare(t, dir, 2)
	check(t, Commit(dir, m))
	first, second, pending := m.ID.partPath(dir, 0), m.ID.partPath(dir, 1), filepath.Join(dir, "charmgo-"+string(m.ID)+".pending")
	want := []string{ // what is synced, which checkpoint is current, and how many files there are
		fmt.Sprint(first, " ", old.ID, " 5"),
		fmt.Sprint(second, " ", old.ID, " 6"),
		fmt.Sprint(pending, " ", old.ID, " 6"),
		fmt.Sprint(dir, " ", old.ID, " 6"),
		fmt.Sprint(dir, " ", m.ID, " 5"), // renamed, and the old parts are still there
	}
	if !slices.Equal(synced, want) {
		t.Errorf("synced\n%s\nwant\n%s", strings.Join(synced, "\n"), strings.Join(want, "\n"))
	}
	for then, now := range map[string]string{first: first, second: second, pending: filepath.Join(dir, ManifestName)} {
		info, err := os.Stat(now)
		if check(t, err); info.Size() != sizes[then] {
			t.Errorf("%s was synced with %d of its %d bytes", then, sizes[then], info.Size())
		}
	}
}

func TestAFalseCountOfPEsIsRefused(t *testing.T) {
	for _, pes := range []int{1, 3, 1 << 30} {
		dir := t.TempDir()
		m := prepare(t, dir, 1)
		m.PEs = pes
		check(t, Commit(dir, m))
		_, err := ReadManifest(dir)
		wantError(t, err, ManifestName, "lists 2 parts")
	}
}

func TestOnlyOurFilesAreDeleted(t *testing.T) {
	dir := t.TempDir()
	check(t, Commit(dir, prepare(t, dir, 1)))
	part := files(t, dir)[0]
	content, err := os.ReadFile(part)
	check(t, err)
	theirs := map[string][]byte{"notes.txt": nil, "manifest": nil, filepath.Base(part) + ".bak": content,
		"charmgo-0123456789abcdef-0.part": content, "charmgo-0123456789abcdef.pending": []byte("mine")}
	for name, content := range theirs {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o666))
	}
	check(t, os.Mkdir(filepath.Join(dir, "charmgo-0123456789abcdef-1.part"), 0o777))
	check(t, Commit(dir, prepare(t, dir, 2)))
	if left := files(t, dir); len(left) != 3+len(theirs)+1 || slices.Contains(left, part) {
		t.Errorf("left %v; want the new checkpoint, a folder and %v", left, slices.Collect(maps.Keys(theirs)))
	}

	check(t, os.WriteFile(filepath.Join(dir, ManifestName), []byte("mine"), 0o666))
	_, err = Begin(dir)
	wantError(t, err, ManifestName, "will not be replaced")
}

func TestAnyDamageIsRefusedWithTheFileNamed(t *testing.T) {
	dir := t.TempDir()
	check(t, Commit(dir, prepare(t, dir, 1)))
	for _, path := range files(t, dir)[1:] {
		whole, err := os.ReadFile(path)
		check(t, err)
		refused := func(causes ...string) {
			t.Helper()
			_, loadErr := loadAll(dir)
			_, verifyErr := Verify(dir)
			for _, err := range []error{loadErr, verifyErr} {
				wantError(t, err, path)
				if err != nil && !slices.ContainsFunc(causes, func(c string) bool { return strings.Contains(err.Error(), c) }) {
					t.Errorf("got error %v, want one of %q", err, causes)
				}
			}
		}
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		check(t, err)
		for at, b := range whole {
			_, err := f.WriteAt([]byte{b ^ 0x10}, int64(at))
			check(t, err)
			refused("altered", errForeign.Error())
			_, err = f.WriteAt([]byte{b}, int64(at))
			check(t, err)
		}
		check(t, f.Truncate(int64(len(whole)+1)))
		refused("altered")
		for n := len(whole) - 1; n >= 0; n -= 7 {
			check(t, f.Truncate(int64(n)))
			refused("truncated")
		}
		check(t, errors.Join(f.Close(), os.Remove(path)))
		refused("missing")
		check(t, os.WriteFile(path, whole, 0o666))
	}
	wantStep(t, dir, 1)
}

func TestNewerVersionIsRefused(t *testing.T) {
	dir := t.TempDir()
	newer := seal(append([]byte(manifestMagic), Version+1, 0xc0))
	check(t, os.WriteFile(filepath.Join(dir, ManifestName), newer, 0o666))
	_, err := Verify(dir)
	wantError(t, err, ManifestName, "version 3 is newer")
}

func TestInspect(t *testing.T) {
	dir := t.TempDir()
	check(t, Commit(dir, prepare(t, dir, 1)))
	var out strings.Builder
	check(t, Inspect(&out, dir))
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"program demo\ufffd[2J", "version 2", "PEs 2", "status ok", "array 4 100 main.Block"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}

func TestStateIsStreamed(t *testing.T) {
	dir := t.TempDir()
	id, err := Begin(dir)
	check(t, err)
	b := &block{values: make([]float64, 2<<20)}
	grown := allocated(func() {
		w, err := Create(dir, id, 0)
		check(t, err)
		defer w.Close()
		_, err = w.Write(Key{}, ValueOf(b))
		check(t, err)
	})
	if grown > 1<<20 {
		t.Errorf("writing 16 MiB allocated %d bytes", grown)
	}
}

func allocated(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// FuzzReader gives its inputs true checksums, so that they reach the decoders.
func FuzzReader(f *testing.F) {
	dir := f.TempDir()
	m := prepare(f, dir, 1)
	m.PEs, m.Parts = 1, m.Parts[:1]
	path, header := m.ID.partPath(dir, 0), m.ID.partHeader(0)
	part, err := os.ReadFile(path)
	check(f, err)
	manifest, err := m.encode()
	check(f, err)
	end := len(part) - int(m.Parts[0].FooterBytes)
	f.Add(manifest[:len(manifest)-sealBytes], part[len(header):end], part[end:])
	f.Fuzz(func(t *testing.T, manifest, records, footer []byte) {
		part := bytes.Join([][]byte{header, records, footer}, nil)
		m.Parts[0] = Part{int64(len(part)), int64(len(footer)), crc32.Checksum(footer, castagnoli)}
		honest, err := m.encode()
		check(t, errors.Join(err, os.WriteFile(path, part, 0o666)))
		for _, manifest := range [][]byte{honest, seal(manifest)} {
			check(t, os.WriteFile(filepath.Join(dir, ManifestName), manifest, 0o666))
			if grown := allocated(func() { _, _ = loadAll(dir) }); grown > 1<<20+500*uint64(len(part)+len(manifest)) {
				t.Fatalf("allocated %d bytes", grown)
			}
		}
	})
}
