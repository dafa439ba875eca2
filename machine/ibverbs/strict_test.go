//go:build ibverbs

package ibverbs

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

// strict stands between a device and its adapter, and refuses what Soft-RoCE
// forgives and real adapters do not.
type strict struct {
	queues
	limits  verbs.Limits
	inOrder bool // claim that writes land in order

	mostInline   int // the inline data that a queue pair may ask for; 0 for any
	pkeyIndex    int // the only one that queue pairs may have
	trafficClass int // the only one that paths may have
	unresolved   int // tries of CreateAH, and as many of Connect, that time out before each success
	loseEvery    int // one in so many hellos is lost; 0 for none

	addressTries, connectTries atomic.Int32
	hellos                     int

	completions, receives int // the sizes of the queues
	postedReceives        int
	postedSends           int
	byHandle              map[verbs.Handle]*sendQueue
	byNumber              map[uint32]*sendQueue

	mu      sync.Mutex
	regions map[uint32]region // by local key
}

type sendQueue struct {
	depth, inlineBytes       int
	receives, postedReceives int      // of a queue pair that has its own
	ids                      []uint64 // requests that hold an entry until a completion frees it
}

type region struct {
	addr, size uint64
	access     verbs.Access
}

// remoteRegions has every adapter's regions, by remote key.
var remoteRegions sync.Map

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

func (s *strict) CreateDatagram(sends, receives, pkeyIndex int) (*verbs.QP, error) {
	if pkeyIndex != s.pkeyIndex {
		return nil, fmt.Errorf("strict: P_Key index %d", pkeyIndex)
	}
	return s.queues.CreateDatagram(sends, receives, 0)
}

func (s *strict) CreateReliable(shape verbs.Shape) (*verbs.QP, error) {
	switch {
	case max(shape.Sends, shape.Receives) > s.limits.SendQueue, s.mostInline > 0 && shape.InlineBytes > s.mostInline,
		shape.PKeyIndex != s.pkeyIndex, (shape.Receives == 0) == (s.receives == 0):
		return nil, fmt.Errorf("strict: a queue pair of %+v", shape)
	case len(s.byNumber)+1 == s.limits.QueuePairs:
		return nil, errors.New("strict: too many queue pairs")
	}
	shape.PKeyIndex = 0
	qp, err := s.queues.CreateReliable(shape)
	if err == nil {
		q := &sendQueue{depth: shape.Sends, inlineBytes: qp.InlineBytes, receives: shape.Receives}
		s.byHandle[qp.Handle()], s.byNumber[qp.Number] = q, q
	}
	return qp, err
}

func (s *strict) Destroy(qp *verbs.QP) error {
	if q := s.byNumber[qp.Number]; q != nil {
		s.postedReceives -= q.postedReceives
	}
	delete(s.byHandle, qp.Handle())
	delete(s.byNumber, qp.Number)
	return s.queues.Destroy(qp)
}

// resolve fails as the kernel does while it waits for a neighbour's link address.
func (s *strict) resolve(tries *atomic.Int32, r rdma.Route) error {
	if int(r.TrafficClass) != s.trafficClass {
		return fmt.Errorf("strict: traffic class %d: %w", r.TrafficClass, syscall.EPERM)
	}
	if int(tries.Add(1))%(s.unresolved+1) != 0 {
		return syscall.ETIMEDOUT
	}
	return nil
}

func (s *strict) CreateAH(r rdma.Route) (verbs.AH, error) {
	if err := s.resolve(&s.addressTries, r); err != nil {
		return verbs.AH{}, err
	}
	return s.queues.CreateAH(r)
}

func (s *strict) Connect(q *verbs.QP, path rdma.Path, psn, remoteQPN, remotePSN uint32) error {
	if err := s.resolve(&s.connectTries, path.Route); err != nil {
		return err
	}
	return s.queues.Connect(q, path, psn, remoteQPN, remotePSN)
}

func (s *strict) PostDatagram(r verbs.Request, to verbs.AH, qpn uint32) error {
	if s.hellos++; s.loseEvery > 0 && s.hellos%s.loseEvery == 0 {
		r.Length = 1
	}
	return s.queues.PostDatagram(r, to, qpn)
}

func (s *strict) Register(addr uint64, n int, access verbs.Access) (verbs.MR, error) {
	mr, err := s.queues.Register(addr, n, access)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.regions[mr.LKey] = region{addr, uint64(n), access}
		remoteRegions.Store(mr.RKey, s.regions[mr.LKey])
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
	for i, r := range requests {
		q := s.byHandle[r.QP]
		q.ids = append(q.ids, r.ID)
		s.postedSends++
		inline, isAtomic := r.Flags&verbs.Inline != 0, r.Opcode == verbs.FetchAdd || r.Opcode == verbs.CompareSwap
		switch {
		case len(q.ids) > q.depth:
			return errors.New("strict: send queue overrun")
		case s.overrun():
			return errors.New("strict: completion queue overrun")
		case int(r.Length) > s.limits.MessageBytes:
			return errors.New("strict: above the largest message")
		case inline && (int(r.Length) > q.inlineBytes || isAtomic || r.Opcode == verbs.Read):
			return errors.New("strict: cannot be inline")
		case isAtomic && (r.Length != 8 || r.Remote%8 != 0):
			return errors.New("strict: misaligned atomic")
		case !inline && r.Length > 0 && !s.covers(r.LKey, r.Addr, r.Length):
			return errors.New("strict: unregistered memory")
		case mayBeOvertaken(r, requests[i+1:]):
			return errors.New("strict: a write to relaxed memory is not read back")
		}
	}
	return s.queues.Post(requests)
}

// mayBeOvertaken reports whether a later write could land before r does.
func mayBeOvertaken(r verbs.Request, later []verbs.Request) bool {
	found, _ := remoteRegions.Load(r.RKey)
	to, _ := found.(region)
	if r.Opcode != verbs.Write && r.Opcode != verbs.WriteImmediate || r.Remote-to.addr >= to.size || to.access&verbs.Relaxed == 0 {
		return false
	}
	return r.Flags&verbs.Signaled != 0 || len(later) == 0 || later[0].Opcode != verbs.Read || later[0].QP != r.QP
}

func (s *strict) Poll(refill []verbs.Receive, out []verbs.Completion) (int, error) {
	if s.postedReceives += len(refill); s.receives > 0 && s.postedReceives > s.receives || s.overrun() {
		return 0, errors.New("strict: receive queue overrun")
	}
	for _, r := range refill {
		if !s.covers(r.LKey, r.Addr, r.Length) {
			return 0, errors.New("strict: unregistered memory")
		}
		if s.receives == 0 {
			q := s.byHandle[r.QP]
			if q == nil || q.postedReceives == q.receives {
				return 0, errors.New("strict: a receive for a queue pair that is gone or full")
			}
			q.postedReceives++
		}
	}
	n, err := s.queues.Poll(refill, out)
	for _, wc := range out[:n] {
		switch q := s.byNumber[wc.QPN]; {
		case q == nil || wc.Err() != nil: // a hello, or the end
		case wc.Received():
			s.postedReceives--
			q.postedReceives = max(q.postedReceives-1, 0)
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
func (lenient) CreateReliable(verbs.Shape) (*verbs.QP, error) {
	return &verbs.QP{InlineBytes: 16}, nil
}

func TestStrictRefuses(t *testing.T) {
	const relaxedKey = 1<<32 - 1
	remoteRegions.Store(uint32(relaxedKey), region{size: 8, access: verbs.Relaxed})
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
		"not read back":            {100, []verbs.Request{{Opcode: verbs.Write, Flags: verbs.Inline, RKey: relaxedKey}}},
		"unregistered memory":      {100, []verbs.Request{{Length: 8}}},
	} {
		s := newStrict(lenient{}, verbs.Limits{SendQueue: 2, CompletionQueue: 100, MessageBytes: 64})
		_, err := s.CreateReliable(verbs.Shape{Sends: 2, Receives: 1})
		if err = errors.Join(err, s.CreateQueues(tt.completions, 0)); err != nil {
			t.Fatal(err)
		}
		if err := s.Post(tt.requests); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
