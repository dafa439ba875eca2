package codec

import (
	"math/bits"
	"unsafe"
)

// A ledger has a number for each place in memory that a walk has met. It is a hash table that costs
// little to fill and to empty. Its keys are addresses, not pointers, so what they name must be
// kept alive, and must not be on a stack.
type ledger struct {
	entries []ledgerEntry
	index   []uint32 // of entries, from 1; its length is a power of two
}

type ledgerEntry struct {
	identity
	value uint64
}

// An identity is an address, and the plan by which it was reached.
type identity struct{ plan, at uintptr }

func identityOf(p *Plan, at unsafe.Pointer) identity {
	return identity{uintptr(unsafe.Pointer(p)), uintptr(at)}
}

const (
	minLedgerIndex = 16
	maxKeptEntries = 1 << 14
)

func (who identity) hash() uint {
	hi, lo := bits.Mul64(uint64(who.at)^uint64(who.plan)<<17, 0x9e3779b97f4a7c15)
	return uint(hi ^ lo>>32)
}

// slot returns who's number, which is valid until the next call. A new one is zero.
func (l *ledger) slot(who identity) (value *uint64, isNew bool) {
	if 2*len(l.entries) >= len(l.index) {
		l.grow()
	}
	mask := uint(len(l.index) - 1)
	i := who.hash() & mask
	for ; l.index[i] != 0; i = (i + 1) & mask {
		if e := &l.entries[l.index[i]-1]; e.identity == who {
			return &e.value, false
		}
	}
	l.entries = append(l.entries, ledgerEntry{identity: who})
	l.index[i] = uint32(len(l.entries))
	return &l.entries[len(l.entries)-1].value, true
}

func (l *ledger) grow() {
	size := max(4*len(l.index), minLedgerIndex)
	clear(l.index)
	if size > cap(l.index) {
		l.index = make([]uint32, size)
	}
	l.index = l.index[:size]
	mask := uint(size - 1)
	for n := range l.entries {
		i := l.entries[n].hash() & mask
		for l.index[i] != 0 {
			i = (i + 1) & mask
		}
		l.index[i] = uint32(n + 1)
	}
}

// reset leaves the index at the size that the last walk needed, since the next is likely to be alike.
func (l *ledger) reset() {
	switch n := len(l.entries); {
	case n > maxKeptEntries:
		*l = ledger{}
	case n > 0:
		clear(l.index)
		l.index = l.index[:min(len(l.index), max(4<<bits.Len(uint(n)), minLedgerIndex))]
		l.entries = l.entries[:0]
	}
}
