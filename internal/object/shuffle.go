package object

// shuffler moves elements at random after their methods, in a simulated job.
type shuffler func() (to int, ok bool)

func (s shuffler) Leave(c *Context) {
	if ch := c.chare; ch.InArray() && c.entry.Arg != nil && ch.flags&moving == 0 {
		if to, ok := s(); ok {
			ch.aim(to)
		}
	}
}

func (shuffler) Enter(*Context)    {}
func (shuffler) Moved(*Chare, int) {}
