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
	// hints has the lane at which to knock, by a hash of the chare. A call that starts on its
	// chare's PE wakes no other.
	hints []atomic.Int32
}

const hintsPerLane = 1024

func (h *Hub) prepare() {
	h.prepared.Do(func() {
		h.processors = runtime.GOMAXPROCS(0)
		h.hints = make([]atomic.Int32, min(len(h.lanes), 64)*hintsPerLane)
		for i := range h.hints {
			h.hints[i].Store(int32(i % len(h.lanes))) // calls to other processes are spread
		}
	})
}

func (h *Hub) hint(to ident.Ref) *atomic.Int32 {
	hash := uint64(uint32(mix.Bits(uint64(to.ID)<<20 + to.Key)))
	return &h.hints[hash*uint64(len(h.hints))>>32]
}

// nearest returns the PE that is thought to have a chare, or else any.
func (h *Hub) nearest(to ident.Ref) *Service { return h.lanes[h.hint(to).Load()] }

// learn notes the PE that a call has gone to.
func (h *Hub) learn(to ident.Ref, pe int) {
	if lane := pe - h.lanes[0].pe.ID(); lane >= 0 && lane < len(h.lanes) {
		h.hint(to).Store(int32(lane))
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
