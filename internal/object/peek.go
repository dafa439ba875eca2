package object

import (
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A guard needs a message's argument just before the method does. If borrowing would not make that
// cheap, the guard decodes it for good, and leaves it for the method.

// peeked is the argument that a guard has decoded.
type peeked struct {
	wanted bool     // the method will run at once, if the guard lets it
	box    anyBox   // has the argument; nil if there is none
	boxes  []anyBox // for reuse, by the label of their entry
}

type anyBox interface{ empty() }

type box[A any] struct{ arg A }

func (b *box[A]) empty() { *b = box[A]{} }

// worthKeeping reports whether a guard should decode an argument for good. If the message is then
// held that is wasted, which for a large one is a whole copy.
func (e *Entry) worthKeeping(arg []byte) bool {
	return !e.flat && e.Arg.Short() == nil && len(arg) <= sched.StreamBytes
}

// Peek sets the zero *arg from the wire form of a message, for a guard of the entry that c names.
func Peek[A any](c *Context, wire []byte, arg *A) {
	e, p := c.entry, &c.pe.peeked
	switch {
	case p.box != nil:
		*arg = p.box.(*box[A]).arg
	case p.wanted:
		b := boxFor[A](p, int(e.label))
		Decode(c, e.Arg, wire, &b.arg, e.Borrowed)
		p.box = b
		*arg = b.arg
	default:
		Decode(c, e.Arg, wire, arg, true)
	}
}

func boxFor[A any](p *peeked, label int) *box[A] {
	for len(p.boxes) <= label {
		p.boxes = append(p.boxes, nil)
	}
	if p.boxes[label] == nil {
		p.boxes[label] = new(box[A])
	}
	return p.boxes[label].(*box[A])
}

func (p *peeked) drop() {
	if p.box != nil {
		p.box.empty()
		p.box = nil
	}
}
