//go:build ibverbs

package ibverbs

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

// strict stands between a device and its adapter, and refuses what Soft-RoCE
// forgives and real adapters do not.
type strict struct {
	queues
	limits  verbs.Limits
	inOrder bool // claim that writes land in order

	completions, receives int // the sizes of the queues
	postedReceives        int
	postedSends           int
	byHandle              map[verbs.Handle]*sendQueue
	byNumber              map[uint32]*sendQueue

	mu      sync.Mutex
	regions map[uint32]region // by local key
}

type sendQueue struct {
	depth, inlineBytes int
	ids                []uint64 // requests that hold an entry until a completion frees it
}

type region struct {
	addr, size uint64
	access     verbs.Access
}

func newStrict(inner queues, limits verbs.Limits) *strict {
	return &strict{
		queues: inner, limits: limits, regions: map[uint32]region{},
		byHandle: map[verbs.Handle]*sendQueue{}, byNumber: map[uint32]*sendQueue{},
	}
}

func (s *strict) WritesInOrder(q *verbs.QP) bool { return s.inOrder || s.queues.WritesInOrder(q) }

func (s *strict) CreateQueues(completions, receives int) error {
	if completions > s.limits.CompletionQueue || receives > s.limits.SharedQueue {
		return fmt.Errorf("strict: queues of %d and %d are above %+v", completions, receives, s.limits)
	}
	s.completions, s.receives = completions, receives
	return s.queues.CreateQueues(completions, receives)
}

func (s *strict) CreateReliable(sends, inlineBytes int) (*verbs.QP, error) {
	if sends > s.limits.SendQueue {
		return nil, fmt.Errorf("strict: a send queue of %d is above %d", sends, s.limits.SendQueue)
	}
	qp, err := s.queues.CreateReliable(sends, inlineBytes)
	if err == nil {
		q := &sendQueue{depth: sends, inlineBytes: qp.InlineBytes}
		s.byHandle[qp.Handle()], s.byNumber[qp.Number] = q, q
	}
	return qp, err
}

func (s *strict) Register(addr uint64, n int, access verbs.Access) (verbs.MR, error) {
	mr, err := s.queues.Register(addr, n, access)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.regions[mr.LKey] = region{addr, uint64(n), access}
	}
	return mr, err
}

func (s *strict) Deregister(mr verbs.MR) error {
	s.mu.Lock()
	delete(s.regions, mr.LKey)
	s.mu.Unlock()
	return s.queues.Deregister(mr)
}

func (s *strict) covers(lkey uint32, addr uint64, length uint32) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, ok := s.regions[lkey]
	return ok && addr >= r.addr && addr+uint64(length) <= r.addr+r.size && r.access&verbs.LocalWrite != 0
}

// overrun reports whether more could complete than the completion queue holds,
// as all of it does when a queue pair fails.
func (s *strict) overrun() bool {
	return s.postedSends+s.postedReceives+2*helloSlots(0) > s.completions
}

func (s *strict) Post(requests []verbs.Request) error {
	for _, r := range requests {
		q := s.byHandle[r.QP]
		q.ids = append(q.ids, r.ID)
		s.postedSends++
		inline, atomic := r.Flags&verbs.Inline != 0, r.Opcode == verbs.FetchAdd || r.Opcode == verbs.CompareSwap
		switch {
		case len(q.ids) > q.depth:
			return errors.New("strict: send queue overrun")
		case s.overrun():
			return errors.New("strict: completion queue overrun")
		case int(r.Length) > s.limits.MessageBytes:
			return errors.New("strict: above the largest message")
		case inline && (int(r.Length) > q.inlineBytes || atomic || r.Opcode == verbs.Read):
			return errors.New("strict: cannot be inline")
		case atomic && (r.Length != 8 || r.Remote%8 != 0):
			return errors.New("strict: misaligned atomic")
		case !inline && !s.covers(r.LKey, r.Addr, r.Length):
			return errors.New("strict: unregistered memory")
		}
	}
	return s.queues.Post(requests)
}

func (s *strict) Poll(refill []verbs.Receive, out []verbs.Completion) (int, error) {
	if s.postedReceives += len(refill); s.postedReceives > s.receives || s.overrun() {
		return 0, errors.New("strict: receive queue overrun")
	}
	for _, r := range refill {
		if !s.covers(r.LKey, r.Addr, r.Length) {
			return 0, errors.New("strict: unregistered memory")
		}
	}
	n, err := s.queues.Poll(refill, out)
	for _, wc := range out[:n] {
		switch q := s.byNumber[wc.QPN]; {
		case q == nil || wc.Err() != nil: // a hello, or the end
		case wc.Received():
			s.postedReceives--
		default:
			freed := int(wc.ID - q.ids[0] + 1)
			q.ids, s.postedSends = q.ids[freed:], s.postedSends-freed
		}
	}
	return n, err
}

// lenient is an adapter that takes anything.
type lenient struct{ queues }

func (lenient) CreateQueues(int, int) error { return nil }
func (lenient) Post([]verbs.Request) error  { return nil }
func (lenient) CreateReliable(int, int) (*verbs.QP, error) {
	return &verbs.QP{InlineBytes: 16}, nil
}

func TestStrictRefuses(t *testing.T) {
	small := verbs.Request{Length: 8, Flags: verbs.Inline}
	for want, tt := range map[string]struct {
		completions int
		requests    []verbs.Request
	}{
		"send queue overrun":       {100, []verbs.Request{small, small, small}},
		"completion queue overrun": {2*helloSlots(0) + 1, []verbs.Request{small, small}},
		"largest message":          {100, []verbs.Request{{Length: 65}}},
		"cannot be inline":         {100, []verbs.Request{{Length: 17, Flags: verbs.Inline}}},
		"misaligned atomic":        {100, []verbs.Request{{Opcode: verbs.FetchAdd, Length: 8, Remote: 4}}},
		"unregistered memory":      {100, []verbs.Request{{Length: 8}}},
	} {
		s := newStrict(lenient{}, verbs.Limits{SendQueue: 2, CompletionQueue: 100, MessageBytes: 64})
		_, err := s.CreateReliable(2, 0)
		if err = errors.Join(err, s.CreateQueues(tt.completions, 0)); err != nil {
			t.Fatal(err)
		}
		if err := s.Post(tt.requests); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
