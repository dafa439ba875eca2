package section

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// dropAll ends the sections of a collection that has been destroyed.
func (s *Service) dropAll(array *object.Collection) {
	s.endMixed(array.ID)
	all := s.arrays[array.ID]
	if all == nil {
		return
	}
	delete(s.arrays, array.ID)
	s.last = nil
	for _, sec := range mapx.Sorted(all.sections) {
		sec.requireFinished(fmt.Sprintf("the %v was destroyed", array.ID.Class()))
		sec.retryEarly() // which aborts for those that had to arrive
		for _, b := range sec.branches {
			b.stopWatching()
		}
		if sec.root != nil {
			sec.root.mending.Cancel()
		}
	}
}
