package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// Search returns the place in patterns of one that occurs in the part, or -1. It leaves out the
// first record if that is of a kind, and verifies nothing.
func (r *Reader) Search(skipKind uint32, patterns [][]byte) (int, error) {
	from := r.start
	for first := range r.Records() {
		if first.Kind == skipKind {
			from += first.bytes
		}
		break
	}
	found, err := search(r.file, from, patterns)
	return found, inFile(r.path, err)
}

// search takes one pass, however many patterns there are.
func search(file io.ReaderAt, from int64, patterns [][]byte) (int, error) {
	byStart, starts, longest := map[uint16][]int{}, new([1 << 16]bool), 0
	for i, p := range patterns {
		if len(p) < 2 {
			return i, nil // any file may have that
		}
		start := binary.LittleEndian.Uint16(p)
		byStart[start] = append(byStart[start], i)
		starts[start] = true
		longest = max(longest, len(p))
	}
	buffer := make([]byte, pieceBytes+longest) // so that pieces overlap
	for ; ; from += pieceBytes {
		n, err := file.ReadAt(buffer, from)
		for rest := buffer[:n]; len(rest) >= 2; rest = rest[1:] {
			start := binary.LittleEndian.Uint16(rest)
			if !starts[start] {
				continue
			}
			for _, i := range byStart[start] {
				if bytes.HasPrefix(rest, patterns[i]) {
					return i, nil
				}
			}
		}
		if errors.Is(err, io.EOF) {
			return -1, nil
		}
		if err != nil {
			return -1, err
		}
	}
}
