package collective

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// If all the values of a collective are few, and have no pointers, it is one small reduction of an image that has
// a place for each. A member fills in those that it gives, and picks out those that it gets. That takes the fewest
// steps, and a poll can do it with no team.

// isTiny reports whether so many values are worth that.
func (s *Service) isTiny(plan *codec.Plan, values int) bool {
	most := s.largeBytes / 4
	return plan.Flat && values <= most && values*plan.Size <= most
}

// blankImage returns the call's image, with room for n values of zero bytes.
func blankImage[V any](k *call, n int) []byte {
	k.wire = append(k.wire, make([]byte, n*raw.SizeOf[V]())...)
	return k.wire
}

func placeIn[V any](image []byte, i int) []byte { return image[i*raw.SizeOf[V]():] }

func shareTiny[V any](s *Service, k *call, v *V) {
	image, isRoot := blankImage[V](k, 1), k.rank == k.Number
	if isRoot {
		copy(image, raw.BytesOf(v))
	}
	if image := s.join(k, image); !isRoot {
		copy(raw.BytesOf(v), image)
	}
	s.end(k)
}

func allgatherTiny[V any](s *Service, k *call, v *V) []V {
	image, all := blankImage[V](k, k.size), make([]V, k.size)
	copy(placeIn[V](image, k.rank), raw.BytesOf(v))
	copy(raw.Bytes(all), s.join(k, image))
	s.end(k)
	return all
}

// alltoallTiny has no place for what a member sends to itself.
func alltoallTiny[V any](s *Service, k *call, parts []V) []V {
	n, own := k.size, k.rank
	place := func(from, to int) int {
		if to > from {
			to--
		}
		return from*(n-1) + to
	}
	image, all := blankImage[V](k, n*(n-1)), make([]V, n)
	all[own] = parts[own]
	for to := range parts {
		if to != own {
			copy(placeIn[V](image, place(own, to)), raw.BytesOf(&parts[to]))
		}
	}
	image = s.join(k, image)
	for from := range all {
		if from != own {
			copy(raw.BytesOf(&all[from]), placeIn[V](image, place(from, own)))
		}
	}
	s.end(k)
	return all
}

// reduceScatterTiny needs a reducer that is [reducer.Op.OfOneRun].
func reduceScatterTiny[V any](s *Service, k *call, parts []V) (result V) {
	k.wire = append(k.wire, raw.Bytes(parts)...)
	copy(raw.BytesOf(&result), placeIn[V](s.join(k, k.wire), k.rank))
	s.end(k)
	return result
}
