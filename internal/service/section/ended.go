package section

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// list has a node end with its array.
func (s *Service) list(n *node, number uint64, array *object.Collection) {
	n.array = array
	if s.ofArray[array.ID] == nil {
		mapx.Put(&s.ofArray, array.ID, map[uint64]*node{})
	}
	s.ofArray[array.ID][number] = n
}

// dropAll ends the sections of an array that has been destroyed.
func (s *Service) dropAll(array *object.Collection) {
	for number, n := range mapx.Sorted(s.ofArray[array.ID]) {
		for name := range n.reductions.Unfinished {
			s.pe.Sched().Abortf("the array was destroyed during %s", name)
		}
		for _, m := range n.early {
			s.pe.Undeliverable(array.ID, m)
		}
		s.early -= len(n.early)
		delete(s.nodes, number)
	}
	delete(s.ofArray, array.ID)
}
