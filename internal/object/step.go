package object

// This file has what the service of Iterate needs to know of a chare.

// HasCaller reports whether a Call waits for the running method's result.
func (c *Context) HasCaller() bool { return c.reply.ID != 0 }

// Dying reports whether the chare will end as soon as none of its methods waits.
func (ch *Chare) Dying() bool { return ch.flags&dying != 0 }

// MayBeInserted is false for an element that is known to be one of its array's first.
func (ch *Chare) MayBeInserted() bool {
	c := ch.coll
	return c.Sparse || c.admissions.epoch > 0 || ch.IsGuest() || ch.Weight != c.pe.firstMembership().Weight
}
