package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"os"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// A Record is where one call of [Writer.Write] lies in its part.
type Record struct {
	Key
	offset, bytes int64
	crc           uint32
}

// A Reader reads one part file, from one goroutine. Its errors name the file.
type Reader struct {
	path   string
	file   *os.File
	start  int64 // of the first record
	index  [][]byte
	values *codec.Reader
}

var errIndex = errors.New("malformed index of records")

// checkSize fails unless part n is there at its full size.
func (m *Manifest) checkSize(dir string, n int) error {
	path := m.ID.partPath(dir, n)
	info, err := os.Stat(path)
	switch want := m.Parts[n].Bytes; {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is missing: %w", path, fs.ErrNotExist)
	case err != nil:
		return err
	case info.Size() < want:
		return fmt.Errorf("%s is truncated: it has %d of its %d bytes", path, info.Size(), want)
	case info.Size() > want:
		return fmt.Errorf("%s has been altered: it has %d bytes and should have %d", path, info.Size(), want)
	}
	return nil
}

// CheckSizes fails unless every part is there at its full size.
func (m *Manifest) CheckSizes(dir string) error {
	for n := range m.Parts {
		if err := m.checkSize(dir, n); err != nil {
			return err
		}
	}
	return nil
}

// Open opens part n and checks all of it but its records, which are checked as they are read.
func (m *Manifest) Open(dir string, n int) (*Reader, error) {
	if err := m.checkSize(dir, n); err != nil {
		return nil, err
	}
	r := &Reader{path: m.ID.partPath(dir, n)}
	var err error
	if r.file, err = os.Open(r.path); err != nil {
		return nil, err
	}
	if err := r.readEnds(m.ID.partHeader(n), m.Parts[n]); err != nil {
		r.Close()
		return nil, inFile(r.path, err)
	}
	return r, nil
}

func (r *Reader) readEnds(header []byte, part Part) error {
	r.start = int64(len(header))
	if part.FooterBytes < 0 || part.FooterBytes > part.Bytes-r.start {
		return errIndex
	}
	end := part.Bytes - part.FooterBytes
	first, last := make([]byte, len(header)), make([]byte, part.FooterBytes)
	if _, err := r.file.ReadAt(first, 0); err != nil {
		return err
	}
	if _, err := r.file.ReadAt(last, end); err != nil {
		return err
	}
	if !bytes.Equal(first, header) {
		return errors.New("wrong header: the file has been altered, or belongs to another checkpoint")
	}
	if crc32.Checksum(last, castagnoli) != part.FooterCRC {
		return errChecksum
	}
	var f footer
	if err := codec.Unmarshal(last, &f); err != nil {
		return fmt.Errorf("%w: %w", errIndex, err)
	}
	types, err := codec.LoadTypes(f.Types)
	if err != nil {
		return err
	}
	r.index, r.values = f.Index, types.NewReader()
	for _, run := range r.index {
		if len(run)%entryBytes != 0 {
			return errIndex
		}
	}
	left := end - r.start
	for rec := range r.Records() {
		if rec.bytes < 0 || rec.bytes > left {
			return errIndex
		}
		left -= rec.bytes
	}
	if left != 0 {
		return errIndex
	}
	return nil
}

// Close releases the file.
func (r *Reader) Close() { r.file.Close() }

// Records lists the part's records in the order they were written.
func (r *Reader) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		le, offset := binary.LittleEndian, r.start
		for _, run := range r.index {
			for ; len(run) > 0; run = run[entryBytes:] {
				rec := Record{Key{le.Uint32(run), le.Uint64(run[8:]), le.Uint64(run[16:])}, offset, int64(le.Uint64(run[24:])), le.Uint32(run[4:])}
				if offset += rec.bytes; !yield(rec) {
					return
				}
			}
		}
	}
}

// Read calls decode, which takes each of the record's values in turn with next. The checksum is
// known only at the end, so nothing may be done with the values unless Read succeeds.
func (r *Reader) Read(rec Record, decode func(next func(Value) error) error) error {
	sum := r.section(rec)
	r.values.Reset(sum, rec.bytes)
	err := decode(func(v Value) error { return r.values.Value(v.Plan, v.At.At) })
	if err == nil {
		err = r.values.End()
	}
	if damage := rec.check(sum); damage != nil {
		err = damage // the cause of whatever else went wrong
	}
	return inFile(r.path, err)
}

// Check verifies a record's checksum.
func (r *Reader) Check(rec Record) error { return inFile(r.path, rec.check(r.section(rec))) }

func (r *Reader) section(rec Record) *summer {
	return &summer{r: io.NewSectionReader(r.file, rec.offset, rec.bytes)}
}

// check reads what is left of the record.
func (rec Record) check(sum *summer) error {
	if sum.bytes < rec.bytes {
		_, _ = io.Copy(io.Discard, sum) // sum keeps the error
	}
	if sum.err == nil && (sum.bytes != rec.bytes || sum.crc != rec.crc) {
		return errChecksum
	}
	return sum.err
}
