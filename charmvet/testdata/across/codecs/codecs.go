package codecs

import (
	"example.com/vetted/across/foreign"
	"github.com/charmgo-hpc/charmgo/chare"
)

func init() {
	chare.RegisterCodec(func(*foreign.Handle) ([]byte, error) { return nil, nil }, func([]byte, *foreign.Handle) error { return nil })
	chare.RegisterCodec(func(foreign.Message) ([]byte, error) { return nil, nil }, func([]byte, foreign.Message) error { return nil })
}
