package reducer

import (
	"cmp"
	"math"
	"reflect"
	"slices"
)

// sums is some numbers whose floats are added without rounding. Each float's sum is a high float, plus a low one
// with what adding to the high one has lost, plus terms with what adding to the low one has lost. Data whose
// sizes differ by less than a float's precision needs no term.
type sums struct {
	highs []byte // with the integers too
	lows  []byte // at the same places; empty until something has been added
	terms []term
}

// tidyAbove is how many terms a float may have before a register is worth their place.
const tidyAbove = 8

type float interface{ float32 | float64 }

func isFloat(kind reflect.Kind) bool { return kind == reflect.Float32 || kind == reflect.Float64 }

func floatAt(kind reflect.Kind, b []byte) float64 {
	if kind == reflect.Float32 {
		return float64(numbers[float32](b)[0])
	}
	return numbers[float64](b)[0]
}

func setFloat(kind reflect.Kind, b []byte, x float64) {
	if kind == reflect.Float32 {
		numbers[float32](b)[0] = float32(x)
	} else {
		numbers[float64](b)[0] = x
	}
}

// twoSum returns a + b, and what rounding has taken from that (Knuth). The second is NaN if either is not finite.
func twoSum[F float](a, b F) (sum, lost F) {
	sum = a + b
	part := sum - a
	return sum, (a - (sum - part)) + (b - part)
}

func isFinite[F float](x F) bool { return math.Abs(float64(x)) <= math.MaxFloat64 }

// addRun adds the numbers from lo to hi of other, whose first number lies at base. It leaves the terms to the caller.
func (s *sums) addRun(kind reflect.Kind, lo, hi int, other *sums, base int) {
	switch kind {
	case reflect.Float32:
		addFloats[float32](s, lo, hi, other, base)
	case reflect.Float64:
		addFloats[float64](s, lo, hi, other, base)
	default:
		leaves[kind].kernels[ExactSum](s.highs[lo:hi], other.highs[lo-base:hi-base])
	}
}

func addFloats[F float](s *sums, lo, hi int, other *sums, base int) {
	highs, lows := numbers[F](s.highs[lo:hi]), numbers[F](s.lows[lo:hi])
	spill := func(i int, x F) {
		s.terms = append(s.terms, termOf(lo+i*(hi-lo)/len(highs), float64(x)))
		highs[i] += 0 // the sum is not -0
	}
	xs := numbers[F](other.highs[lo-base : hi-base])
	for i := addWhileExact(highs, lows, xs); i < len(xs); i += 1 + addWhileExact(highs[i+1:], lows[i+1:], xs[i+1:]) {
		high, lost := twoSum(highs[i], xs[i])
		if low, rest := twoSum(lows[i], lost); isFinite(rest) {
			highs[i], lows[i] = high, low
			spill(i, rest)
		} else {
			spill(i, xs[i])
		}
	}
	if len(other.lows) == 0 {
		return
	}
	for i, x := range numbers[F](other.lows[lo-base : hi-base]) {
		if low, rest := twoSum(lows[i], x); rest == 0 {
			lows[i] = low
		} else {
			spill(i, x)
		}
	}
}

// addWhileExact adds xs up to the first that needs a term, and returns how many it has added.
func addWhileExact[F float](highs, lows, xs []F) int {
	highs, lows = highs[:len(xs)], lows[:len(xs)]
	for i, x := range xs {
		high, lost := twoSum(highs[i], x)
		low, rest := twoSum(lows[i], lost)
		if rest != 0 {
			return i
		}
		highs[i], lows[i] = high, low
	}
	return len(xs)
}

func (s *sums) sortTerms() {
	slices.SortFunc(s.terms, func(a, b term) int { return cmp.Compare(a.Place, b.Place) })
}

// termsIn returns those of the floats from lo to hi. They must be sorted.
func (s *sums) termsIn(lo, hi int) []term {
	find := func(at int) int {
		i, _ := slices.BinarySearchFunc(s.terms, at, func(t term, at int) int { return cmp.Compare(t.at(), at) })
		return i
	}
	return s.terms[find(lo):find(hi)]
}

// tidy sorts the terms, and makes fewer of them where a float has many.
func (s *sums) tidy() {
	s.sortTerms()
	var fewer []term
	for i := 0; i < len(s.terms); {
		at := s.terms[i].at()
		own := s.termsIn(at, at+1)
		i += len(own)
		if len(own) <= tidyAbove {
			fewer = append(fewer, own...)
			continue
		}
		var r register
		for _, t := range own {
			r.addTerm(t)
		}
		fewer = r.appendTerms(fewer, at)
	}
	s.terms = fewer
}

// register returns the whole sum of one float. The terms must be sorted.
func (s *sums) register(kind reflect.Kind, at int) (r register) {
	r.add(floatAt(kind, s.highs[at:]))
	if len(s.lows) > 0 && floatAt(kind, s.lows[at:]) != 0 {
		r.add(floatAt(kind, s.lows[at:]))
	}
	for _, t := range s.termsIn(at, at+1) {
		r.addTerm(t)
	}
	return r
}

// roundRun leaves the nearest float to each sum from lo to hi in highs. The terms must be sorted.
func (s *sums) roundRun(kind reflect.Kind, lo, hi int) {
	if !isFloat(kind) {
		return
	}
	size := leaves[kind].size
	for _, t := range s.termsIn(lo, hi) {
		if at := t.at(); at >= lo && (at-lo)%size == 0 {
			s.roundPairs(kind, lo, at)
			r := s.register(kind, at)
			setFloat(kind, s.highs[at:], r.round(kind))
			lo = at + size
		}
	}
	s.roundPairs(kind, lo, hi)
}

// roundPairs is roundRun for floats without terms.
func (s *sums) roundPairs(kind reflect.Kind, lo, hi int) {
	var lows []byte
	if len(s.lows) > 0 {
		lows = s.lows[lo:hi]
	}
	if kind == reflect.Float32 {
		roundPairs(numbers[float32](s.highs[lo:hi]), numbers[float32](lows))
	} else {
		roundPairs(numbers[float64](s.highs[lo:hi]), numbers[float64](lows))
	}
}

func roundPairs[F float](highs, lows []F) {
	for i, high := range highs {
		if math.IsNaN(float64(high)) {
			highs[i] = F(math.NaN()) // its bits must not depend on which came first
		} else if i < len(lows) {
			highs[i] = high - (0 - lows[i]) // unlike high + 0, this keeps -0
		}
	}
}
