package reducer

import (
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"math/bits"
	"reflect"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// The accumulator of ExactSum is the length of a wire form in eight bytes, that wire form padded to
// a multiple of eight, and a register for each float in it. The wire form sums the integers.
//
// A register is a two's complement number in units of 2^-1074, lowest word first, wide enough for
// 2^64 of the largest float64. Integer addition is associative, so order cannot matter, and the
// total is rounded once. A last word of flags records what the number cannot.
const (
	valueWords    = 34
	registerWords = valueWords + 1
	unitExponent  = -1074
)

const (
	sawNaN = 1 << iota
	sawPlusInf
	sawMinusInf
	sawOtherThanMinusZero
)

type register [registerWords]uint64

var errMalformed = errors.New("malformed partial result")

func (r *register) add(x float64) {
	b := math.Float64bits(x)
	negative, exponent, mantissa := b>>63 != 0, int(b>>52&0x7ff), b&(1<<52-1)
	if b != 1<<63 {
		r[valueWords] |= sawOtherThanMinusZero
	}
	switch {
	case exponent == 0x7ff && mantissa != 0:
		r[valueWords] |= sawNaN
		return
	case exponent == 0x7ff:
		r[valueWords] |= sawPlusInf << (b >> 63)
		return
	case exponent > 0:
		mantissa, exponent = mantissa|1<<52, exponent-1
	}
	shift := uint(exponent % 64)
	term, next, carry := mantissa<<shift, mantissa>>(64-shift), uint64(0)
	for i := exponent / 64; i < valueWords && term|next|carry != 0; i, term, next = i+1, next, 0 {
		if negative {
			r[i], carry = bits.Sub64(r[i], term, carry)
		} else {
			r[i], carry = bits.Add64(r[i], term, carry)
		}
	}
}

func (r *register) merge(other *register) {
	var carry uint64
	for i := range valueWords {
		r[i], carry = bits.Add64(r[i], other[i], carry)
	}
	r[valueWords] |= other[valueWords]
}

// round returns the nearest float of a kind, with ties to even.
func (r *register) round(kind reflect.Kind) float64 {
	const bothInfs = sawPlusInf | sawMinusInf
	switch flags := r[valueWords]; {
	case flags&sawNaN != 0 || flags&bothInfs == bothInfs:
		return math.NaN()
	case flags&sawPlusInf != 0:
		return math.Inf(1)
	case flags&sawMinusInf != 0:
		return math.Inf(-1)
	case flags == 0:
		return math.Copysign(0, -1)
	}
	negative := r[valueWords-1]>>63 != 0
	var magnitude [8 * valueWords]byte
	var borrow uint64
	for i, w := range r[:valueWords] {
		if negative {
			w, borrow = bits.Sub64(0, w, borrow)
		}
		binary.BigEndian.PutUint64(magnitude[8*(valueWords-1-i):], w)
	}
	f := new(big.Float).SetInt(new(big.Int).SetBytes(magnitude[:]))
	if f.SetMantExp(f, unitExponent); negative {
		f.Neg(f)
	}
	if kind == reflect.Float32 {
		x, _ := f.Float32()
		return float64(x)
	}
	x, _ := f.Float64()
	return x
}

func isFloat(kind reflect.Kind) bool { return kind == reflect.Float32 || kind == reflect.Float64 }

func countFloats(layout codec.Layout, wire []byte) (n int, err error) {
	err = eachRun(layout, wire, wire, func(kind reflect.Kind, lo, hi int) {
		if isFloat(kind) {
			n += (hi - lo) / leaves[kind].size
		}
	})
	return n, err
}

func registersAt(wireBytes int) int { return 8 + (wireBytes+7)&^7 }

// split returns the parts of an accumulator.
func split(layout codec.Layout, acc []byte) (wire []byte, registers []uint64, err error) {
	if len(acc) < 8 || binary.LittleEndian.Uint64(acc) > uint64(len(acc)-8) {
		return nil, nil, errMalformed
	}
	wire = acc[8:][:binary.LittleEndian.Uint64(acc)]
	n, err := countFloats(layout, wire)
	if err != nil || len(acc) != registersAt(len(wire))+8*registerWords*n {
		return nil, nil, errMalformed
	}
	return wire, numbers[uint64](acc[registersAt(len(wire)):]), nil
}

// eachFloat calls visit with each float of wire and its register.
func eachFloat(layout codec.Layout, wire []byte, registers []uint64, visit func(reflect.Kind, []byte, *register)) error {
	return eachRun(layout, wire, wire, func(kind reflect.Kind, lo, hi int) {
		for size := leaves[kind].size; isFloat(kind) && lo < hi; lo += size {
			visit(kind, wire[lo:lo+size], (*register)(registers))
			registers = registers[registerWords:]
		}
	})
}

func addExact(layout codec.Layout, acc, wire []byte) ([]byte, error) {
	first := len(acc) == 0
	if first {
		n, err := countFloats(layout, wire)
		if err != nil {
			return acc, err
		}
		size := registersAt(len(wire)) + 8*registerWords*n
		acc = slices.Grow(acc, size)[:size]
		clear(acc)
		binary.LittleEndian.PutUint64(acc, uint64(len(wire)))
		copy(acc[8:], wire)
	}
	integers, registers, err := split(layout, acc)
	if err == nil && !first {
		err = combineLeaves(ExactSum, layout, integers, wire)
	}
	if err != nil {
		return acc, err
	}
	return acc, eachFloat(layout, wire, registers, func(kind reflect.Kind, b []byte, r *register) {
		if kind == reflect.Float32 {
			r.add(float64(numbers[float32](b)[0]))
		} else {
			r.add(numbers[float64](b)[0])
		}
	})
}

func mergeExact(layout codec.Layout, acc, other []byte) error {
	wire, registers, err := split(layout, acc)
	otherWire, others, otherErr := split(layout, other)
	if err != nil || otherErr != nil {
		return errMalformed
	}
	if err := combineLeaves(ExactSum, layout, wire, otherWire); err != nil {
		return err
	}
	for i := 0; i < len(registers); i += registerWords {
		(*register)(registers[i:]).merge((*register)(others[i:]))
	}
	return nil
}

func finishExact(layout codec.Layout, acc []byte) ([]byte, error) {
	wire, registers, err := split(layout, acc)
	if err != nil {
		return nil, err
	}
	return wire, eachFloat(layout, wire, registers, func(kind reflect.Kind, b []byte, r *register) {
		if kind == reflect.Float32 {
			numbers[float32](b)[0] = float32(r.round(kind))
		} else {
			numbers[float64](b)[0] = r.round(kind)
		}
	})
}
