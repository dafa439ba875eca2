package fabric

import (
	"unsafe"

	"github.com/charmgo-hpc/charmgo/machine"
)

// An Op is one [machine.Work] in the hands of a [Library]. It has the layout of
// struct op in op.h and lives in mapped memory, so C may keep pointers to it.
type Op struct {
	_                [8]uintptr // the library's own; large enough for an fi_context2
	id, data         uint64
	size             uint64 // a receive that completes sets it to the size received,
	local, addr      uint64
	operand, compare uint64
	tag              uint64 // and this to the sender's tag
	kind, peer       int32
	Status, Detail   int32 // 0, or the library's codes for a failure
	key              [machine.MaxKey]byte
}

// The values of Op.kind.
const (
	opSend = iota
	opReceive
	opRead
	opWrite
	opFetchAdd
	opCompareSwap
)

// A tag is the sender's rank in the low bits, and above them bits that only the
// job's processes can derive. A packet without those matches no receive.
const rankMask = 1<<20 - 1

// mapOps returns n Ops and the memory that they occupy.
func mapOps(n int) ([]Op, []byte, error) {
	memory, err := Map(n * int(unsafe.Sizeof(Op{})))
	if err != nil {
		return nil, nil, err
	}
	return unsafe.Slice((*Op)(unsafe.Pointer(&memory[0])), n), memory, nil
}
