package object

import (
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/base/mix"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// sharedRoot numbers the broadcasts of a node group and finishes its reductions. It is a part of
// the collection that has no member and no PE of its own: whichever takes in the common inbox lends it one.
// Contributions come straight here, since a tree of PEs would wait for the busy ones.
type sharedRoot struct {
	mu sync.Mutex // against reports; only one PE at a time takes in
	Collection
	combiner reduction.Combiner
	unmarked unmarkedLogs
}

// placeRoot makes a process the root of a node group, in place of a PE. The caller holds the lock.
func (c *Collection) placeRoot() {
	pe, m := c.pe, c.group.shared
	node := pe.s.Node()
	c.root = node.AnyPEOf(int(mix.Bits(uint64(c.ID)) % uint64(node.Config().Nodes)))
	if c.root != pe.anyPEHere() || m.root != nil {
		return
	}
	root := &sharedRoot{Collection: Collection{Spec: c.Spec, pe: pe, typ: c.typ, homes: c.homes, root: c.root}}
	root.group.root = root
	root.crew.audience = sched.AnyPEOfEachProcess()
	root.broadcasts.startAt(pe.origin)
	root.startSharedReductions(&root.combiner, -1)
	m.root = root
}

// startSharedReductions starts a node that has no children. up is negative on the root.
func (c *Collection) startSharedReductions(combiner *reduction.Combiner, up int) {
	c.reductions.Start(reduction.Config{
		Combiner: combiner, ID: c.ID, TypeName: c.typ.Name, State: c.typ.Plan, First: c.pe.origin,
		Up: control(up, labelPartial), Deliver: c.deliverResult, Retire: c.announceRetirement,
		Total: reduce.Units(c.Size()), Flying: c.CountFlight,
	})
	c.reductions.Reserve(reduction.Marks, c.reviewMarks)
}

// lend lets the root send through a PE.
func (r *sharedRoot) lend(pe *PE) *Collection {
	r.pe = pe
	r.combiner.Port = &pe.port
	return &r.Collection
}

// orSharedRoot returns the handler of a message that may be for the root of a node group. Any other
// collection's goes to what usual makes of handle.
func (pe *PE) orSharedRoot(usual func(func(*Collection, message.Message)) message.Handler, handle func(*Collection, message.Message)) message.Handler {
	otherwise := usual(handle)
	if pe.s.Node().Config().PPN == 1 {
		return otherwise
	}
	return func(m message.Message) {
		if id := raw.Load[ident.ID](m.Body); pe.Shares(id) {
			pe.toSharedRoot(id, m, handle)
		} else {
			otherwise(m)
		}
	}
}

func (pe *PE) toSharedRoot(id ident.ID, m message.Message, handle func(*Collection, message.Message)) {
	switch c := pe.Collection(id); {
	case c == nil:
		pe.requeueWhenKnown(id, m)
	case !pe.sharing.takingIn: // it was kept back here during a restart
		pe.port.PassOn(c.root, m)
	default:
		root := c.group.shared.root
		root.mu.Lock()
		defer root.mu.Unlock()
		if m.Kind == kindControl && m.Label == labelPartial {
			c.flights.Arrived() // only the PEs answer the waves of an end
		}
		handle(root.lend(pe), m)
	}
}

// asRoot returns c, unless c's root is shared and this PE saves and loads that. It is for a job
// that stands still.
func (c *Collection) asRoot() *Collection {
	if c.group.seat == nil || c.Root() != c.pe.id {
		return c
	}
	return c.group.shared.root.lend(c.pe)
}

// loadRoot is asRoot for a collection whose log has been loaded.
func (c *Collection) loadRoot() *Collection {
	root := c.asRoot()
	root.broadcasts.next = c.broadcasts.log.End()
	if c.endIsLogged() {
		root.beginEnding().onRoot = true
	}
	return root
}

// withRoot calls look with what asRoot returns, at any time. A shared root is in use only while the
// job has work, and then it is passed over.
func (c *Collection) withRoot(look func(root *Collection)) {
	if c.group.seat == nil || c.Root() != c.pe.id {
		look(c)
		return
	}
	root := c.group.shared.root
	if idle := root.mu.TryLock(); idle {
		defer root.mu.Unlock()
		look(root.lend(c.pe))
	}
}

// unmarkedLogs returns the logs that are marked along with c's, on the root.
func (c *Collection) unmarkedLogs() *unmarkedLogs {
	if root := c.group.root; root != nil {
		return &root.unmarked
	}
	return &c.pe.collections.unmarked
}
