package balancing

import "github.com/charmgo-hpc/charmgo/internal/object"

// InAtSync reports whether ch has called AtSync, and not resumed.
func (s *Service) InAtSync(ch *object.Chare) bool { return s.syncing.Of(ch) != nil }

// Looping is told, on every PE, whether an array iterates. No step of AtSync waits for one that does.
func (s *Service) Looping(c *object.Collection, iterates bool) {
	a := s.arrays[c.ID]
	if a == nil {
		return
	}
	a.iterates = iterates
	if a.isRoot() {
		a.review()
	}
}
