package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// classify tells the scheduler which messages of default priority must not starve.
func (pe *PE) classify(k message.Kind, label uint16, body []byte) sched.Class {
	k, body = message.Unwrap(k, body)
	if k == kindForward {
		k = message.Kind(raw.Load[forwarding](body).Kind)
	}
	switch {
	case k >= message.FirstControlKind || k == kindCreate || k == kindSubmit || k == kindPublish:
		return sched.ClassRuntime
	case k == kindInsert || k == kindNewSite || pe.port.Creates(k):
		return sched.ClassCreation
	case pe.program.entries[label].Type == nil: // a builtin
		return sched.ClassRuntime
	}
	return sched.ClassProgram
}
