package runtime

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// An active message is one word, with the signature of its arguments' type above
// the sender's PE, then the arguments, padded to whole words, then the payload.
// A long one has a landing in front, and no payload.
const (
	wordBytes = 8
	fromMask  = 1<<32 - 1

	immediate = math.MinInt64
)

// landing is where the payload of a long message is.
type landing struct {
	region       uint64
	offset, size int64
}

// Message is what a handler is given.
type Message[A any] struct {
	From int // the sender's PE; a handler replies by sending to it
	Args A
	// Payload is valid until the handler returns. That of [Handler.Send] is
	// read-only and aligned to 8 bytes. That of [Handler.Long] is the region's
	// own memory, or nil if the region has been withdrawn since.
	Payload []byte
}

// Handler sends active messages whose arguments are an A.
type Handler[A any] struct {
	raw      *handler
	priority int64
}

type handler struct {
	pe       *PE
	pes      uint // in the job
	head     sched.Header
	label    uint16
	name     string
	sender   uint64 // the first word of its messages
	argBytes int    // padded
	run      func(from int, args, payload []byte)
}

// NewHandler makes this PE's next handler. Every PE must make its handlers in
// the same order: a message that one sends with its nth runs the receiver's nth,
// and waits there until that is made. An A must hold no pointer.
//
// run may send and begin accesses, and must not wait.
func NewHandler[A any](pe *PE, run func(m Message[A])) Handler[A] {
	switch err := onesided.Flat[A](); {
	case err != nil:
		pe.s.Abortf("NewHandler: %w", err)
	case run == nil:
		pe.s.Abortf("NewHandler was given a nil func")
	case len(pe.handlers) > math.MaxUint16:
		pe.s.Abortf("a PE can have at most %d handlers", len(pe.handlers))
	}
	h := &handler{
		pe: pe, pes: uint(pe.NumPEs()), head: sched.Head(kindActive, uint16(len(pe.handlers))),
		label: uint16(len(pe.handlers)), sender: signature[A]()&^fromMask | uint64(pe.ID()),
		name:     fmt.Sprintf("handler %d (%s)", len(pe.handlers), registry.FuncName(reflect.ValueOf(run))),
		argBytes: (raw.SizeOf[A]() + wordBytes - 1) &^ (wordBytes - 1),
		run: func(from int, args, payload []byte) {
			run(Message[A]{from, raw.Load[A](args), payload})
		},
	}
	pe.handlers = append(pe.handlers, h)
	pe.admitEarly(h.label)
	return Handler[A]{raw: h}
}

// Priority returns a Handler whose messages have priority p among those that
// wait on a PE. Lower runs first, and the default is 0.
func (h Handler[A]) Priority(p int64) Handler[A] { return Handler[A]{h.raw, max(p, immediate+1)} }

// Immediate returns a Handler whose messages are not batched, and run ahead of
// everything that the receiver has queued, at any priority. Like all handlers,
// they do not interrupt running code.
func (h Handler[A]) Immediate() Handler[A] { return Handler[A]{h.raw, immediate} }

// Send runs the handler on the target, with copies of args and payload. A short
// message has a nil payload; a medium one may have any length. Messages may
// arrive in any order. Send waits only while too much is queued for a receiver,
// and runs no handler meanwhile, so handlers may call it.
func (h Handler[A]) Send(to Target, args A, payload []byte) {
	own := h.check()
	s := own.pe.s
	if to.kind != toPE || h.priority != 0 || len(payload) > 0 || uint(to.n) >= own.pes {
		own.send(&to, h.priority, raw.BytesOf(&args), payload)
		return
	}
	// A short message to one PE, where every call shows in the latency.
	b := s.Reserve(to.n, own.head, wordBytes+own.argBytes)
	sched.PutWord(b, 0, own.sender)
	raw.Store(b[wordBytes:], args)
	s.Commit()
}

// TrySend is [Handler.Send], except that it never waits. If it would have to, it
// sends to nobody and returns false.
func (h Handler[A]) TrySend(to Target, args A, payload []byte) bool {
	s := h.check().pe.s
	to.check(s)
	if to.congested(s) {
		return false
	}
	s.Hurry(true)
	h.Send(to, args, payload)
	s.Hurry(false)
	return true
}

// Long makes a [Region.Put] a long active message: the handler runs on the
// region's PE once the data has landed there, with that as its payload.
func (h Handler[A]) Long(args A) Option {
	return Option{kind: optionLong, label: h.assigned().label, sender: h.raw.sender, priority: h.priority, args: raw.BytesOf(&args)}
}

// assigned is apart from check so that Long is inlined in a race build too, which keeps its
// arguments on the stack.
func (h Handler[A]) assigned() *handler {
	if h.raw == nil {
		panic("runtime: use of a zero Handler: it was never assigned")
	}
	return h.raw
}

func (h Handler[A]) check() *handler {
	if sched.Race {
		h.assigned().pe.s.Touch()
	}
	return h.assigned()
}

func (h *handler) send(to *Target, priority int64, args, payload []byte) {
	s, n := h.pe.s, wordBytes+h.argBytes+len(payload)
	to.check(s)
	for i := range to.count() {
		b := to.reserve(s, i, h.head, n, priority)
		sched.PutWord(b, 0, h.sender)
		copy(b[wordBytes:], args)
		if len(payload) > 0 {
			copy(b[wordBytes+h.argBytes:], payload)
		}
		s.Commit()
	}
	if priority == immediate {
		s.Flush()
	}
}

func (pe *PE) onActive(label uint16, body []byte) {
	if int(label) < len(pe.handlers) {
		pe.handlers[label].invoke(body, nil)
	} else {
		pe.keep(kindActive, label, body)
	}
}

func (pe *PE) onLong(label uint16, body []byte) {
	if int(label) >= len(pe.handlers) {
		pe.keep(kindLong, label, body)
		return
	}
	at, message := raw.Open[landing](body)
	var payload []byte
	if r := pe.memory.Find(at.region); r != nil {
		payload = r.Mem[at.offset:][:at.size:at.size]
	}
	pe.handlers[label].invoke(message, payload)
}

func (h *handler) invoke(message, payload []byte) {
	pe, sender := h.pe, sched.Word(message, 0)
	pe.running = h
	if (sender^h.sender)&^fromMask != 0 {
		pe.s.Abortf("PE %d sent arguments of another type: every PE must make its handlers in the same order", sender&fromMask)
	}
	if at := wordBytes + h.argBytes; at < len(message) {
		payload = message[at:]
	}
	pe.enter(kindActive, h.label)
	h.run(int(sender&fromMask), message[wordBytes:], payload)
	pe.leave()
	pe.running = nil
	pe.progress()
}

type earlyMessage struct {
	kind     sched.Kind
	label    uint16
	priority int64
	body     []byte
}

// keep holds a message until its handler is made.
func (pe *PE) keep(k sched.Kind, label uint16, body []byte) {
	pe.early = append(pe.early, earlyMessage{k, label, pe.s.Priority(), bytes.Clone(body)})
	pe.earlyBytes += int64(len(body))
	if len(pe.early) > 1 && pe.overLimit(pe.earlyBytes) {
		pe.s.Abortf("%s, which is over +queue-limit", pe.describeEarly())
	}
}

func (pe *PE) overLimit(bytes int64) bool {
	limit := pe.s.Node().Config().QueueLimit
	return limit != 0 && bytes > limit
}

func (pe *PE) admitEarly(label uint16) {
	pe.early = slices.DeleteFunc(pe.early, func(m earlyMessage) bool {
		if m.label == label {
			pe.earlyBytes -= int64(len(m.body))
			copy(pe.s.ReserveAt(pe.ID(), sched.Head(m.kind, label), len(m.body), m.priority), m.body)
			pe.s.Commit()
		}
		return m.label == label
	})
}

func (pe *PE) describeEarly() string {
	return fmt.Sprintf("%d messages wait for handlers that this PE has not made, the first for handler %d", len(pe.early), pe.early[0].label)
}
