package machine

import (
	"slices"
	"sync/atomic"
)

// A View holds off the withdrawal of a region that lies in this process's address
// space, so that its holder may use Mem with no lock and no call.
type View struct {
	Mem []byte // the whole region, until CloseView or the layer's Close

	revoked  atomic.Bool
	to       *attachment // nil once closed
	onRevoke Notify
}

// Revoked reports whether the owner is waiting for [Port.CloseView].
func (v *View) Revoked() bool { return v.revoked.Load() }

// OpenView returns a view of a region that may be written, or nil if loads and
// stores do not reach it. That is known only once an access has completed.
// revoked completes when the owner starts to withdraw the region.
func (p *Port) OpenView(h Handle, revoked Notify) *View {
	l := p.l
	a, err := l.lockAndAttach(h, 0, 0, true)
	if err != nil {
		return nil
	}
	defer l.unlock()
	if !a.direct {
		return nil
	}
	v := &View{Mem: a.mem, to: a, onRevoke: revoked}
	a.users++
	a.views = append(a.views, v)
	return v
}

// CloseView ends the use of v. A second call does nothing.
func (p *Port) CloseView(v *View) {
	l := p.l
	l.lock()
	defer l.unlock()
	a := v.to
	if a == nil {
		return
	}
	v.to = nil
	a.views = slices.DeleteFunc(a.views, func(other *View) bool { return other == v })
	l.releaseAndDetach(a)
}

// revoke lets no more accesses start, and asks the holders of views to close them.
func (l *Layer) revoke(a *attachment) {
	a.revoked = true
	for _, v := range a.views {
		v.revoked.Store(true)
		l.queueOutcome(outcome{Notify: v.onRevoke})
	}
}
