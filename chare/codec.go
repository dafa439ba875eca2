package chare

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// RegisterCodec says how another package's types travel, in messages, moves and
// checkpoints. T is a pointer type, or an interface that pointer types
// implement, so this covers every protobuf message:
//
//	chare.RegisterCodec(proto.Marshal, proto.Unmarshal)
//
// unmarshal gets a pointer to a new zero value, and may keep the bytes. A nil
// pointer stays nil, and neither function sees it. Both may be called from
// several PEs at once. A codec wins over MarshalBinary, and that of a pointer
// type over that of an interface. An interface value that holds such a type
// still needs [RegisterType].
//
// Call it before [Main], and before any registration that needs it. It panics
// if T is any other type or an empty interface, or has another codec.
func RegisterCodec[T any](marshal func(T) ([]byte, error), unmarshal func([]byte, T) error) {
	if err := codec.RegisterCodec(marshal, unmarshal); err != nil {
		panic(fmt.Errorf("chare: RegisterCodec: %w", err))
	}
}
