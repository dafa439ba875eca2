package collective

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// If all the values of a collective are few, and have no pointers, it is one small reduction of an image that has
// a place for each. A member fills in those that it gives, and picks out those that it gets. That takes the fewest
// steps, and a poll can do it with no team.

// isTiny reports whether so many values are worth that.
func (s *Service) isTiny(plan *codec.Plan, values int) bool {
	most := s.largeBytes / 4
	return plan.Flat && values <= most && plan.Size <= most && values*plan.Size <= most
}

// blankImage returns the call's image, with room for n values of zero bytes.
func blankImage[V any](k *call, n int) []byte {
	k.wire = append(k.wire, make([]byte, n*raw.SizeOf[V]())...)
	return k.wire
}

// resultBlock is the most that one short result keeps alive.
const resultBlock = 256

// newResult is make for a V without pointers. Short ones are cut from a block, as Go does only below 16 bytes.
func newResult[V any](s *Service, n int) []V {
	size := n * raw.SizeOf[V]()
	if size == 0 || size > resultBlock/4 {
		return make([]V, n)
	}
	if len(s.results) < size {
		s.results = make([]byte, resultBlock)
	}
	result := raw.Elements[V](s.results[:size])
	s.results = s.results[message.Padded(size):]
	return result
}

func placeIn[V any](image []byte, i int) []byte { return image[i*raw.SizeOf[V]():] }

func shareTiny[V any](s *Service, k *call, v *V) {
	image, isRoot := blankImage[V](k, 1), k.rank == k.Number
	if isRoot {
		raw.Copy(image, v)
	}
	if image := s.join(k, image); !isRoot {
		*v = raw.Load[V](image)
	}
	s.end(k)
}

func allgatherTiny[V any](s *Service, k *call, v *V) []V {
	image, all := blankImage[V](k, k.size), newResult[V](s, k.size)
	raw.Copy(placeIn[V](image, k.rank), v)
	copy(raw.Bytes(all), s.join(k, image))
	s.end(k)
	return all
}

// alltoallTiny has a row for each distance that a part goes, by sender. So what a member sends to itself has no place.
func alltoallTiny[V any](s *Service, k *call, parts []V) []V {
	n, own := k.size, k.rank
	ahead := func(distance int) int {
		if own+distance >= n {
			return own + distance - n
		}
		return own + distance
	}
	image, all := blankImage[V](k, n*(n-1)), newResult[V](s, n)
	all[own] = parts[own]
	for distance := 1; distance < n; distance++ {
		raw.Copy(placeIn[V](image, (distance-1)*n+own), &parts[ahead(distance)])
	}
	image = s.join(k, image)
	for distance := 1; distance < n; distance++ {
		from := ahead(n - distance)
		all[from] = raw.Load[V](placeIn[V](image, (distance-1)*n+from))
	}
	s.end(k)
	return all
}

// reduceScatterTiny needs a reducer that is [reducer.Op.OfOneRun].
func reduceScatterTiny[V any](s *Service, k *call, parts []V) (result V) {
	k.wire = append(k.wire, raw.Bytes(parts)...)
	result = raw.Load[V](placeIn[V](s.join(k, k.wire), k.rank))
	s.end(k)
	return result
}
