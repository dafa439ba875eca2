package main

import (
	"hash/crc32"

	"github.com/charmgo-hpc/charmgo/chare"
)

// Shard has the keys that hash to its index.
type Shard struct{ values map[string][]byte }

type write struct {
	Key   string
	Value []byte
}

type lookup struct {
	Value []byte
	Found bool
}

func init() {
	chare.Entry((*Shard).Init)
	chare.Callable((*Shard).Get)
	chare.Callable((*Shard).Put)
	chare.Callable((*Shard).Delete)
}

// shardOf uses a hash that is the same in every process, and after a restart.
func shardOf(all chare.Array[Shard], key string) chare.Proxy[Shard] {
	return all.At(int(crc32.ChecksumIEEE([]byte(key)) % uint32(all.Shape()[0])))
}

// Init makes an empty shard.
func (s *Shard) Init(*chare.Ctx, chare.None) { s.values = map[string][]byte{} }

// Get returns a key's value.
func (s *Shard) Get(_ *chare.Ctx, key string) lookup {
	value, found := s.values[key]
	return lookup{value, found}
}

// Put sets a key's value.
func (s *Shard) Put(_ *chare.Ctx, w write) chare.None {
	s.values[w.Key] = w.Value
	return chare.None{}
}

// Delete removes a key, if it is there.
func (s *Shard) Delete(_ *chare.Ctx, key string) chare.None {
	delete(s.values, key)
	return chare.None{}
}
