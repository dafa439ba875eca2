package restart

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// A forgery is a checkpoint taken apart, to be changed and written with true checksums. Only the
// runtime's own part of a record is changed. The codec has fuzz tests for the program's values, and
// a program that runs on false values may do anything.
type forgery struct {
	manifest checkpoint.Manifest
	headers  [][]byte
	types    []msgpack.RawMessage
	records  []record
	names    []string // that the records hold
}

type record struct {
	checkpoint.Key
	part       int
	head, rest []byte
}

type footer struct {
	Types msgpack.RawMessage `msgpack:"types"`
	Index [][]byte           `msgpack:"index"`
}

var le = binary.LittleEndian

func partPath(dir string, m *checkpoint.Manifest, n int) string {
	return filepath.Join(dir, fmt.Sprintf("charmgo-%s-%d.part", m.ID, n))
}

// skip returns the length of the first n MessagePack values of b, as far as they are whole.
func skip(b []byte, n int) int {
	r := bytes.NewReader(b)
	for d := msgpack.NewDecoder(r); n > 0 && d.Skip() == nil; n-- {
	}
	return len(b) - r.Len()
}

func takeApart(t testing.TB, dir string) (f forgery) {
	m, err := checkpoint.ReadManifest(dir)
	check(t, err)
	f.manifest = *m
	for n, part := range m.Parts {
		b, err := os.ReadFile(partPath(dir, m, n))
		check(t, err)
		var end footer
		check(t, msgpack.Unmarshal(b[part.Bytes-part.FooterBytes:], &end))
		f.headers, f.types = append(f.headers, b[:skip(b, 1)]), append(f.types, end.Types)
		b = b[skip(b, 1):]
		for entry := range slices.Chunk(slices.Concat(end.Index...), 32) {
			r := record{Key: checkpoint.Key{Kind: le.Uint32(entry), Collection: le.Uint64(entry[8:]), Index: le.Uint64(entry[16:])}, part: n}
			r.rest, b = b[:le.Uint64(entry[24:])], b[le.Uint64(entry[24:]):]
			if r.Kind != saved.KindRoot {
				head := skip(r.rest, 2) // its type and its contents
				r.head, r.rest = r.rest[:head], r.rest[head:]
			}
			f.records = append(f.records, r)
			for _, at := range starts(r.head) {
				var name string
				if r.Kind != saved.KindRun && msgpack.Unmarshal(r.head[at:], &name) == nil && !slices.Contains(f.names, name) {
					f.names = append(f.names, name)
				}
			}
		}
	}
	return f
}

func (f forgery) write(t testing.TB, dir string) {
	sum := func(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }
	m := f.manifest
	m.Parts = nil
	for n, header := range f.headers {
		file, index := slices.Clone(header), []byte{}
		for _, r := range f.records {
			if b := slices.Concat(r.head, r.rest); r.part == n {
				file = append(file, b...)
				index = le.AppendUint32(le.AppendUint32(index, r.Kind), sum(b))
				index = le.AppendUint64(le.AppendUint64(le.AppendUint64(index, r.Collection), r.Index), uint64(len(b)))
			}
		}
		end, err := msgpack.Marshal(footer{f.types[n], [][]byte{index}})
		check(t, err)
		check(t, os.WriteFile(partPath(dir, &m, n), append(file, end...), 0o666))
		m.Parts = append(m.Parts, checkpoint.Part{Bytes: int64(len(file) + len(end)), FooterBytes: int64(len(end)), FooterCRC: sum(end)})
	}
	var b bytes.Buffer
	check(t, msgpack.NewEncoder(&b).EncodeMulti("charmgo checkpoint", m.Version, m))
	check(t, os.WriteFile(filepath.Join(dir, checkpoint.ManifestName), binary.BigEndian.AppendUint32(append(b.Bytes(), 0xce), sum(b.Bytes())), 0o666))
}

// editBytes is the length of one edit: which record (2 bytes), where in it (2), how (1) and with what (1).
const editBytes = 6

// nudge returns a number near old, or one at some limit.
func nudge(old uint64, with byte) uint64 {
	switch n := uint64(with / 4); with % 4 {
	case 0:
		return old + n%8 - 4
	case 1:
		return old ^ 1<<n
	case 2:
		return n % 8
	default:
		return math.MaxUint64 >> n
	}
}

// edit returns f with one change.
func (f forgery) edit(e []byte) forgery {
	f.records = slices.Clone(f.records)
	i, with := int(le.Uint16(e))%len(f.records), e[5]
	r, other := &f.records[i], f.records[int(le.Uint16(e[2:]))%len(f.records)]
	switch how := e[4] % 16; {
	case how == 0:
		r.Kind = uint32(with % 16)
	case how == 1:
		r.Collection = []uint64{other.Collection, nudge(r.Collection, with)}[e[2]%2]
	case how == 2:
		r.Index = nudge(r.Index, with)
	case how == 3:
		r.part = int(with) % len(f.headers)
	case how == 4 && len(f.records) > 1:
		f.records = slices.Delete(f.records, i, i+1)
	case how == 5:
		f.records = slices.Insert(f.records, i, other)
	case len(r.head) > 0:
		r.head = editHead(r.head, int(le.Uint16(e[2:])), how, with, f.names)
	}
	return f
}

// starts returns where each MessagePack value in b begins, at any depth.
func starts(b []byte) (all []int) {
	r := bytes.NewReader(b)
	for d := msgpack.NewDecoder(r); r.Len() > 0; {
		at := len(b) - r.Len()
		all = append(all, at)
		if _, err := d.DecodeArrayLen(); err != nil {
			r.Reset(b[at+max(skip(b[at:], 1), 1):])
		}
	}
	return all
}

func editHead(head []byte, where int, how, with byte, names []string) []byte {
	all := starts(head)
	at := all[where%len(all)]
	old := head[at : at+skip(head[at:], 1)]
	var value any
	_ = msgpack.Unmarshal(old, &value) // a malformed one is replaced too
	var number uint64
	switch v := value.(type) {
	case bool:
		value = !v
	case string: // the name of something else
		value = names[int(with)%len(names)]
	case []byte:
		if value = nil; len(v) > 0 {
			at := where % len(v)
			v[at] = byte(nudge(uint64(v[at]), with))
			value = v
		}
	case []any:
		if value = nil; len(v) > 0 {
			value = [][]any{v[1:], append(v, v[0]), nil}[with%3]
		}
	default:
		_ = msgpack.Unmarshal(old, &number)
		value = nudge(number, with)
	}
	changed, _ := msgpack.Marshal(value)
	if how == 6 {
		changed = slices.Concat([]byte{with}, old[min(1, len(old)):])
	}
	return slices.Concat(head[:at], changed, head[at+len(old):])
}

// restartForged goes on from a checkpoint of midway with some edits. That may fail, but in good order.
func restartForged(t *testing.T, f forgery, dir string, layout byte, edits []byte) error {
	for e := range slices.Chunk(edits[:min(len(edits)/editBytes, 8)*editBytes], editBytes) {
		f = f.edit(e)
	}
	f.write(t, dir)
	pes := [][2]int{{4, 2}, {1, 1}, {3, 1}, {6, 2}}[layout%4]
	cfg := charetest.Config{PEs: pes[0], PEsPerNode: pes[1], MaxSteps: 200_000, Args: []string{"+restart", dir, "+log-level", "off"}}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := charetest.Simulate(cfg, 1, midway("", new([]string)))
	runtime.ReadMemStats(&after)
	if text := fmt.Sprint(err); strings.Contains(text, "goroutine ") || strings.Contains(text, "runtime error") || strings.Contains(text, " steps") {
		t.Errorf("layout %d, edits %x: %v", layout, edits, err)
	}
	if grown := after.TotalAlloc - before.TotalAlloc; grown > 64<<20 {
		t.Errorf("layout %d, edits %x: allocated %d bytes", layout, edits, grown)
	}
	return err
}

// originals returns a checkpoint of each format.
func originals(t testing.TB) []forgery {
	dir := t.TempDir()
	check(t, charetest.Simulate(charetest.Config{PEs: 4, PEsPerNode: 2}, 1, midway(dir, nil)))
	return []forgery{takeApart(t, dir), takeApart(t, "testdata/v1")}
}

func FuzzRestart(f *testing.F) {
	all, dir := originals(f), f.TempDir()
	for i := range byte(8) {
		f.Add(i, []byte{7 * i, 0, i, 0, 2 * i, i})
	}
	f.Fuzz(func(t *testing.T, layout byte, edits []byte) {
		_ = restartForged(t, all[int(layout/4)%len(all)], dir, layout, edits)
	})
}

// Each of these would have the runtime take a chare for one of another type, or miss one.
func TestRecordsThatDoNotFitTogetherAreRefused(t *testing.T) {
	const pkg = "github.com/charmgo-hpc/charmgo/chare/internal/restart."
	rename := func(from, to string) func(*record) bool {
		was, _ := msgpack.Marshal(pkg + from)
		is, _ := msgpack.Marshal(pkg + to)
		return func(r *record) bool {
			found := r.Kind != saved.KindRun && bytes.Contains(r.head, was)
			r.head = bytes.Replace(r.head, was, is, 1)
			return found
		}
	}
	isMember := func(r *record) bool {
		return r.Kind == saved.KindElement && ident.ID(r.Collection).Class() == ident.ClassGroup
	}
	original, dir := takeApart(t, "testdata/v1"), t.TempDir()
	for name, change := range map[string]func(*record) bool{
		"a held message":      rename("worker.Held", "leaf.Mail"),
		"a parked message":    rename("leaf.Mail", "worker.Held"),
		"a broadcast":         rename("worker.Cast", "leaf.Mail"),
		"a resumption":        rename("worker.Resume", "leaf.Init"),
		"a reduction":         rename("journal.Tally", "leaf.Mail"),
		"a missing member":    func(r *record) bool { r.part = -1; return isMember(r) },
		"a member too many":   func(r *record) bool { r.Index += 4; return isMember(r) },
		"a later run's chare": func(r *record) bool { r.Collection += 1000; return r.Kind == saved.KindSingle },
	} {
		f := original
		f.records = slices.Clone(f.records)
		for i, r := range f.records {
			if change(&r) {
				f.records[i] = r
				break
			}
		}
		if err := restartForged(t, f, dir, 0, nil); !errors.Is(err, saved.ErrMalformed) {
			t.Errorf("with %s, got %v", name, err)
		}
	}
}

func TestForgedRecordsDoNoHarm(t *testing.T) {
	all, dir := originals(t), t.TempDir()
	for _, f := range all {
		check(t, restartForged(t, f, dir, 0, nil))
	}
	refused := 0
	for seed := range forgeries {
		edits := make([]byte, editBytes*(1+seed%2))
		_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(edits)
		if restartForged(t, all[seed/8%len(all)], dir, byte(seed/2%4), edits) != nil {
			refused++
		}
	}
	if refused == 0 || refused == forgeries {
		t.Errorf("%d of %d forgeries failed", refused, forgeries)
	}
}
