package object

import (
	"bytes"
	"sync"
	"sync/atomic"
)

// readonlySlot is a process's copy of a Readonly.
type readonlySlot struct {
	mu    sync.Mutex // between the PEs that store it
	value atomic.Pointer[ReadonlyValue]
}

// ReadonlyValue is one setting of a Readonly. It is decoded once per process.
type ReadonlyValue struct {
	version uint64
	Wire    []byte
	Once    sync.Once
	Decoded any // a pointer to the value
}

// setting starts a kindReadonly. PE 0 numbers the settings, so that every
// process ends with the same one.
type setting struct {
	Number  int64
	Version uint64 // 0 on the way to PE 0
	Done    Ref
}

func init() {
	handlers[kindReadonly] = (*PE).onSetting
	rollCalled[readonlySet] = func(pe *PE, call rollCall, _ uint64) { pe.fill(Ref{call.ID, call.N}, nil, 0) }
}

func (c *Context) readonly(number int) *readonlySlot {
	pe := c.Check()
	if number == 0 {
		pe.s.Abortf("a Readonly must come from NewReadonly")
	} else if number > len(pe.process.readonlies) {
		pe.s.Abortf("this Readonly was made after the job began; call NewReadonly before Main")
	}
	return &pe.process.readonlies[number-1]
}

// SetReadonly returns when every process has the encoded value.
func (c *Context) SetReadonly(number int, wire []byte) {
	c.mayWait("Readonly.Set")
	c.readonly(number)
	done := c.NewFuture()
	send(c.pe, envelope{to: 0, kind: kindReadonly}, setting{Number: int64(number), Done: done}, wire)
	c.await(done, "Readonly.Set")
}

// Readonly returns the latest value, or nil if there has been none.
func (c *Context) Readonly(number int) *ReadonlyValue { return c.readonly(number).value.Load() }

func (pe *PE) onSetting(_ uint16, body []byte) {
	s, wire := open[setting](body)
	if s.Version == 0 {
		pe.settings++
		s.Version = pe.settings
		send(pe, envelope{to: everyPE, kind: kindReadonly}, s, wire)
		return
	}
	slot := &pe.process.readonlies[s.Number-1]
	slot.mu.Lock()
	if old := slot.value.Load(); old == nil || old.version < s.Version {
		slot.value.Store(&ReadonlyValue{version: s.Version, Wire: bytes.Clone(wire)})
	}
	slot.mu.Unlock()
	pe.answer(rollCall{readonlySet, s.Done.ID, s.Done.Key, int64(s.Done.ID.creator())}, 0)
}
