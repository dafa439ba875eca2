package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Hooks tell a service what happens on its PE. Any may be nil. None is called for
// each message: that is what an [Observer] is for.
type Hooks struct {
	// Collection is told of each collection as it becomes known here, before it has any
	// chare. That includes those which stand for the body and for each type of single chare.
	Collection func(*Collection)
	// Ended is told of a collection that has been destroyed, once it has no chare here. A service
	// then drops all that it has of it.
	Ended func(*Collection)
	// Rerooted is told on a PE that has ceased to be a collection's root, which may still call
	// [Collection.RootSerial], and later on the one that has become it.
	Rerooted func(*Collection)
	// Leaving is asked of each chare of a site that is about to move. If one is not ready, the site runs
	// nothing more here, and is asked again at the next [Chare.FollowUp].
	Leaving func(*Chare) (ready bool)
	// Arrived is told of a chare that has moved here or been restored, once its own Arrived
	// method has run. It is also told of a guest that has become a member.
	Arrived func(*Chare)
	// Idle is called each time that the PE runs out of work. It may send.
	Idle func()
	// Inquest comes before the report of a deadlock. It may send messages that run no method, and the
	// report waits for them.
	Inquest func()
	// Report adds what waits to the report of a deadlock.
	Report func(*Report)
	// Fault describes a state that is an error if the job is quiescent, or returns "".
	Fault func() string
	// Unsaved lists what waits in a quiescent job and cannot be saved, a line each. A
	// checkpoint fails with those lines.
	Unsaved func() []string
	// Restarted is called when the PE's chares are back from a checkpoint.
	Restarted func()
}

// hookLists has a list for each hook, so that one costs nothing for a service without it.
type hookLists struct {
	collection []func(*Collection)
	ended      []func(*Collection)
	rerooted   []func(*Collection)
	inquest    []func()
	leaving    []func(*Chare) bool
	arrived    []func(*Chare)
	idle       []func()
	report     []func(*Report)
	fault      []func() string
	unsaved    []func() []string
	restarted  []func()
}

// AddHooks adds a service's hooks, before the PE runs.
func (pe *PE) AddHooks(h Hooks) {
	all := &pe.hooks
	addIf(&all.collection, h.Collection, h.Collection != nil)
	addIf(&all.ended, h.Ended, h.Ended != nil)
	addIf(&all.rerooted, h.Rerooted, h.Rerooted != nil)
	addIf(&all.inquest, h.Inquest, h.Inquest != nil)
	addIf(&all.leaving, h.Leaving, h.Leaving != nil)
	addIf(&all.arrived, h.Arrived, h.Arrived != nil)
	addIf(&all.idle, h.Idle, h.Idle != nil)
	addIf(&all.report, h.Report, h.Report != nil)
	addIf(&all.fault, h.Fault, h.Fault != nil)
	addIf(&all.unsaved, h.Unsaved, h.Unsaved != nil)
	addIf(&all.restarted, h.Restarted, h.Restarted != nil)
}

func addIf[F any](list *[]F, hook F, given bool) {
	if given {
		*list = append(*list, hook)
	}
}

func (h *hookLists) tellCollection(c *Collection) {
	for _, tell := range h.collection {
		tell(c)
	}
}

func (h *hookLists) tellArrived(ch *Chare) {
	for _, tell := range h.arrived {
		if !ch.Gone() {
			tell(ch)
		}
	}
}

// Observer is told what the chares of one collection do, on one PE. Any func may be
// nil. The chares of other collections pay nothing for it.
type Observer struct {
	// Enter is told that a method starts or goes on, and Leave that it returns or waits.
	Enter, Leave func(*Context)
	// MeasuresLoad has those two leave out the time in which a method works for other chares: see [Context.Serve].
	MeasuresLoad bool
	// Pass is told in place of a Leave and an Enter, when a method returns and the same entry starts at
	// once on the Context's new chare. Without it, or beside another Observer, there are no such runs.
	Pass func(*Context)
	// Thread is called on the coroutine of a threaded method, before the method.
	Thread func()
	// Sent is told of each message that a method sends to one chare, and its argument's size.
	Sent func(from *Chare, to ident.Ref, bytes int)
	// Moved is told of a chare that is leaving for another PE.
	Moved func(ch *Chare, to int)
	// Occupied is told that the collection has elements on this PE: when the observer is added, and
	// each time that one comes while it has none.
	Occupied func(*Collection)
}

// Observe adds an observer, for each method that starts or goes on from now. Adding one twice
// does nothing.
func (c *Collection) Observe(o *Observer) {
	if c.ObservedBy(o) {
		return
	}
	c.observers = append(c.observers, o)
	c.countsSends = c.countsSends || o.Sent != nil
	c.passer = nil
	if len(c.observers) == 1 && o.Pass != nil {
		c.passer = o
	}
	for _, ch := range c.live {
		ch.flags |= observed
	}
	if len(c.live) > 0 && o.Occupied != nil {
		o.Occupied(c)
	}
}

func (c *Collection) tellOccupied() {
	for _, o := range c.observers {
		if o.Occupied != nil {
			o.Occupied(c)
		}
	}
}

// ObservedBy reports whether o has been added.
func (c *Collection) ObservedBy(o *Observer) bool { return slices.Contains(c.observers, o) }
