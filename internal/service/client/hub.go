package client

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mix"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Hub is what the PEs and the clients of one process share. The zero Hub is ready for [New].
type Hub struct {
	job      *job.Job
	node     *sched.Node
	program  *object.Program
	lanes    []*Service
	bodyless atomic.Bool
	calls    sync.Pool

	// The first client sets these.
	prepared   sync.Once
	processors int // of Go's scheduler
	// hints has one more than the lane at which to knock, by a hash of the chare, or 0. A call that
	// starts on its chare's PE wakes no other.
	hints []atomic.Int32
}

const hintsPerLane = 1024

func (h *Hub) prepare() {
	h.prepared.Do(func() {
		h.processors = runtime.GOMAXPROCS(0)
		h.hints = make([]atomic.Int32, min(len(h.lanes), 64)*hintsPerLane)
	})
}

func (h *Hub) slotOf(to ident.Ref) int {
	hash := uint64(uint32(mix.Bits(uint64(to.ID)<<20 + to.Key)))
	return int(hash * uint64(len(h.hints)) >> 32)
}

// nearest returns the PE that is thought to have a chare. Or else any can pass the call on, so it
// prefers one that is not in a method.
func (h *Hub) nearest(to ident.Ref) (s *Service, hinted bool) {
	slot := h.slotOf(to)
	if hint := h.hints[slot].Load(); hint != 0 {
		return h.lanes[hint-1], true
	}
	for i := range h.lanes {
		s = h.lanes[(slot+i)%len(h.lanes)]
		if !s.sched.Busy() {
			break
		}
	}
	return s, false
}

// learn notes the PE that a call has gone to.
func (h *Hub) learn(to ident.Ref, pe int) {
	want := int32(pe-h.lanes[0].pe.ID()) + 1
	if want < 0 || int(want) > len(h.lanes) {
		want = 0
	}
	if hint := &h.hints[h.slotOf(to)]; hint.Load() != want {
		hint.Store(want)
	}
}

// failure waits for the end of the job, and returns its error.
func (h *Hub) failure() error {
	<-h.node.Done()
	return h.job.Failure()
}

// cause returns the error of a call that is refused, or that the end of the job has cut short.
func (h *Hub) cause() error {
	if !h.node.Ended() {
		return ErrClosed
	}
	return cmp.Or(h.failure(), ErrClosed)
}

// methodPatience is how long a method may block in a call before that is taken for a wait on its own
// PE. It may also be a method of another job, which only loses time.
const methodPatience = 250 * time.Millisecond

// watchMethod is for a caller that is about to block. If that is a method, and it keeps a PE of the
// job from going on, the job ends. stop must follow the wait.
func (h *Hub) watchMethod(call string) (stop func() bool) {
	if !sched.InMethod() {
		return func() bool { return false }
	}
	stuck, place := h.node.Stuck(), sched.UserCaller()
	return time.AfterFunc(methodPatience, func() {
		if stuck() {
			h.node.Fail(fmt.Errorf("%s blocks its goroutine, and with it the PE of the method near %s; call it inside chare.Go", call, place))
		}
	}).Stop
}
