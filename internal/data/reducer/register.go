package reducer

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"reflect"
)

// A register is a two's complement number in units of 2^-1074, lowest word first, wide enough for
// 2^64 of the largest float64. Integer addition is associative, so order cannot matter, and the
// total is rounded once. A last word of flags records what the number cannot. Checkpoints hold
// registers.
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

// term is a part of one float's sum: Digits times 2 to the power of its shift, in a register's units.
type term struct {
	Place  uint64 // where the float lies, above the shift
	Digits int64
}

const (
	shiftBits = 16
	// flagsShift is that of a term whose Digits are a register's flags.
	flagsShift = 1<<shiftBits - 1
)

func newTerm(at int, shift uint64, digits int64) term {
	return term{uint64(at)<<shiftBits | shift, digits}
}

func (t term) at() int { return int(t.Place >> shiftBits) }

func termOf(at int, x float64) term {
	b := math.Float64bits(x)
	exponent, mantissa := b>>52&0x7ff, int64(b&(1<<52-1))
	switch {
	case exponent == 0x7ff && mantissa != 0:
		return newTerm(at, flagsShift, sawNaN)
	case exponent == 0x7ff:
		return newTerm(at, flagsShift, sawPlusInf<<(b>>63))
	case exponent > 0:
		mantissa, exponent = mantissa|1<<52, exponent-1
	}
	if math.Signbit(x) {
		mantissa = -mantissa
	}
	return newTerm(at, exponent, mantissa)
}

func (r *register) add(x float64) {
	if x != 0 || !math.Signbit(x) {
		r.addTerm(termOf(0, x))
	}
}

func (r *register) addTerm(t term) {
	r[valueWords] |= sawOtherThanMinusZero
	shift, digits := t.Place%(1<<shiftBits), uint64(max(t.Digits, -t.Digits))
	if shift == flagsShift {
		r[valueWords] |= digits
		return
	}
	word, next, carry := digits<<(shift%64), digits>>(64-shift%64), uint64(0)
	for i := shift / 64; i < valueWords && word|next|carry != 0; i, word, next = i+1, next, 0 {
		if t.Digits < 0 {
			r[i], carry = bits.Sub64(r[i], word, carry)
		} else {
			r[i], carry = bits.Add64(r[i], word, carry)
		}
	}
}

// magnitude returns the number without its sign, which is 1 or -1.
func (r *register) magnitude() (words [valueWords]uint64, sign int64) {
	words = [valueWords]uint64(r[:])
	if words[valueWords-1]>>63 == 0 {
		return words, 1
	}
	var borrow uint64
	for i, w := range words {
		words[i], borrow = bits.Sub64(0, w, borrow)
	}
	return words, -1
}

// appendTerms appends terms that add up to r.
func (r *register) appendTerms(terms []term, at int) []term {
	if flags := r[valueWords] & (sawNaN | sawPlusInf | sawMinusInf); flags != 0 {
		return append(terms, newTerm(at, flagsShift, int64(flags)))
	}
	words, sign := r.magnitude()
	for shift := uint64(0); shift < 64*valueWords; shift += 32 {
		if digits := uint32(words[shift/64] >> (shift % 64)); digits != 0 {
			terms = append(terms, newTerm(at, shift, sign*int64(digits)))
		}
	}
	return terms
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
	words, sign := r.magnitude()
	var magnitude [8 * valueWords]byte
	for i, w := range words {
		binary.BigEndian.PutUint64(magnitude[8*(valueWords-1-i):], w)
	}
	f := new(big.Float).SetInt(new(big.Int).SetBytes(magnitude[:]))
	if f.SetMantExp(f, unitExponent); sign < 0 {
		f.Neg(f)
	}
	if kind == reflect.Float32 {
		x, _ := f.Float32()
		return float64(x)
	}
	x, _ := f.Float64()
	return x
}
