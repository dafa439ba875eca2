package object

// This file lets reports, checkpoints and restarts treat a node group's member as a chare of one PE.

// SeatMembers makes each idle member of a node group a chare of its home, or of the PE that it is
// bound to, until release is called. No method may run meanwhile.
func (pe *PE) SeatMembers() (release func()) {
	var releases []func()
	for c := range pe.Collections {
		if c.group.seat != nil {
			releases = append(releases, c.seatMember())
		}
	}
	return func() {
		for _, release := range releases {
			release()
		}
	}
}

// seatMember is SeatMembers for one collection, of any sort.
func (c *Collection) seatMember() (release func()) {
	s := c.group.seat
	if s == nil || !s.takeIfKeeper() {
		return func() {}
	}
	s.sit()
	return s.leave
}

func (s *seat) takeIfKeeper() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	keeper := s.bound == s || s.bound == nil && s.chare.coll.Home(s.chare.Key) == s.pe.id
	if !keeper || s.holder != nil || !s.started.Load() {
		return false
	}
	s.holder = s.pe
	return true
}

// seatLoaded makes a restored member the chare of this PE's seat. It stays there until the PE is awake.
func (s *seat) seatLoaded(ch *Chare) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chare = ch
	s.holder = s.pe
	s.rest.flags = 0
}

func (pe *PE) shareLoadedMembers() {
	for c := range pe.Collections {
		if s := c.group.seat; s != nil && c.Find(s.chare.Key) != nil {
			c.unlist(s.chare)
			c.reductions.Members--
			s.leave()
		}
	}
}
