package object

// heldTurn is the place in the PE's queue of a chare that is ready for a held message or broadcast.
type heldTurn struct {
	chare    *Chare
	priority int64
}

// debt is what a chare has let more urgent work pass. If that work destroys it, it first runs what it
// is ready for, until one of those methods calls Destroy too.
type debt struct {
	message   *heldMessage // the oldest that has given way, and has yet to run
	broadcast bool         // the one at its cursor has given way
	paying    bool
}

// givesWay reports whether what ch is ready for, at a priority, must await its turn. A dying chare
// will have no later one.
func (ch *Chare) givesWay(priority int64) bool {
	return ch.coll.pe.s.Outranked(priority) && ch.flags&dying == 0
}

// runOwed runs a held message or broadcast of a chare that was destroyed with a debt, and reports
// whether there was one.
func (ch *Chare) runOwed() bool {
	d := &ch.held.debt
	if *d == (debt{}) || ch.flags&sealed != 0 {
		return false
	}
	d.paying = true
	return ch.flags&holding != 0 && ch.releaseHeld() || ch.flags&behind != 0 && ch.coll.offerLog(ch)
}

// awaitTurn has ch looked at again before the messages of a priority, which are younger than its own.
func (ch *Chare) awaitTurn(priority int64) {
	if ch.held == nil {
		ch.held = new(heldSet)
	}
	if h := ch.held; h.turn == nil || priority < h.turn.priority {
		h.turn = &heldTurn{ch, priority}
		ch.coll.pe.s.DeferFirst(priority, h.turn)
	}
}

func (t *heldTurn) Run() {
	if h := t.chare.held; h != nil && h.turn == t {
		h.turn = nil
		t.chare.FollowUp()
	}
}
