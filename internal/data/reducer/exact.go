package reducer

import (
	"errors"
	"reflect"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// exactHeader starts the accumulator of ExactSum, which is a sums. The highs follow as a wire form. Then, unless
// it is one contribution, come the lows and the terms. The first two are padded to whole words.
type exactHeader struct {
	WireBytes uint64
	TidyTerms uint64 // how many the last tidying left
}

var errMalformed = errors.New("malformed partial result")

func padded(n int) int { return (n + 7) &^ 7 }

// openExact returns views of an accumulator's parts.
func openExact(acc []byte) (h *exactHeader, s sums, err error) {
	if len(acc) < raw.SizeOf[exactHeader]() {
		return nil, s, errMalformed
	}
	h, rest := raw.View[exactHeader](acc), acc[raw.SizeOf[exactHeader]():]
	n := int(min(h.WireBytes, uint64(len(rest)+1)))
	switch termBytes := len(rest) - 2*padded(n); {
	case len(rest) == padded(n):
		return h, sums{highs: rest[:n]}, nil
	case termBytes < 0 || termBytes%raw.SizeOf[term]() != 0:
		return nil, s, errMalformed
	}
	return h, sums{rest[:n], rest[padded(n):][:n], raw.Elements[term](rest[2*padded(n):])}, nil
}

// withLows gives a sound accumulator lows, if it has none.
func withLows(acc []byte) []byte {
	if _, s, _ := openExact(acc); len(s.lows) == 0 {
		return append(acc, make([]byte, padded(len(s.highs)))...)
	}
	return acc
}

func addExact(layout codec.Layout, acc, wire []byte) ([]byte, error) {
	if len(acc) > 0 {
		return addSums(layout, acc, &sums{highs: wire})
	}
	var zeros [8]byte
	acc = append(acc, raw.BytesOf(&exactHeader{WireBytes: uint64(len(wire))})...)
	acc = append(append(acc, wire...), zeros[:padded(len(wire))-len(wire)]...)
	return acc, layout.Zip(wire, wire, func(*codec.Part, int, int) {})
}

func mergeExact(layout codec.Layout, acc, other []byte) ([]byte, error) {
	_, more, err := openExact(other)
	if err != nil {
		return acc, err
	}
	return addSums(layout, acc, &more)
}

func addSums(layout codec.Layout, acc []byte, more *sums) ([]byte, error) {
	if _, _, err := openExact(acc); err != nil {
		return acc, err
	}
	acc = withLows(acc)
	_, s, _ := openExact(acc)
	s.terms = nil // for the new ones
	err := eachRun(layout, s.highs, more.highs, func(kind reflect.Kind, lo, hi int) { s.addRun(kind, lo, hi, more, 0) })
	if len(s.terms)+len(more.terms) == 0 {
		return acc, err
	}
	return tidyIfDue(append(append(acc, raw.Bytes(s.terms)...), raw.Bytes(more.terms)...)), err
}

// tidyIfDue keeps the terms from growing with the number of contributions.
func tidyIfDue(acc []byte) []byte {
	h, s, _ := openExact(acc)
	if uint64(len(s.terms)) <= 2*h.TidyTerms+tidyAbove {
		return acc
	}
	acc = acc[:len(acc)-len(raw.Bytes(s.terms))]
	s.tidy()
	h.TidyTerms = uint64(len(s.terms))
	return append(acc, raw.Bytes(s.terms)...)
}

func finishExact(layout codec.Layout, acc []byte) ([]byte, error) {
	_, s, err := openExact(acc)
	if err != nil {
		return nil, err
	}
	s.sortTerms()
	return s.highs, eachRun(layout, s.highs, s.highs, s.roundRun)
}
