// Package shuffle moves elements at random after their methods, in a simulated job that asks for it.
package shuffle

import "github.com/charmgo-hpc/charmgo/internal/object"

// Add adds the service to a PE.
func Add(pe *object.PE) {
	draw := pe.Job().Shuffle
	if draw == nil {
		return
	}
	observer := &object.Observer{Leave: func(c *object.Context) {
		// Only after the program's own entries: a move after Arrived might never end.
		if ch := c.Chare(); ch.InArray() && c.Entry().Arg != nil && !ch.Moving() {
			if to, ok := draw(); ok {
				ch.MoveTo(to)
			}
		}
	}}
	pe.AddHooks(object.Hooks{Collection: func(c *object.Collection) { c.Observe(observer) }})
}
