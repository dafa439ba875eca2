package object

import (
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// offerAbsent shows a message that has found no chare to its [Builtin], if it has one that asks for
// those, and reports whether that has dealt with it. c is nil if the chare cannot come again.
func (pe *PE) offerAbsent(c *Collection, m message.Message) (done bool) {
	if m.Kind != kindSend {
		return false
	}
	absent := pe.builtins[pe.program.entries[m.Label]].Absent
	arg, _ := openAddressed(m)
	return absent != nil && absent(addressOf(m).ref(), c, arg)
}
