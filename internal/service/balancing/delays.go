package balancing

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// delays follows the sites that a periodic step could not move at once. Such a site may go a moment
// later, or never: its method may wait for the whole run, destroy it, or send it elsewhere.
type delays struct {
	// By the name of the site:
	pinned  map[ident.Ref]bool // at the last survey, and not seen free since
	ordered map[ident.Ref]int  // the PE that it has yet to leave for

	moves int // that were made late, since the last survey
}

func siteOf(ch *object.Chare) ident.Ref { return siteName(ch.Collection(), ch.Key) }

// carryOver notes what holds a site at a survey, given what was known before it. It reports whether
// the site has been pinned for a whole period, so that a strategy should not count on moving it.
func (d *delays) carryOver(before *delays, ch *object.Chare) (stuck bool) {
	if ch.FreeToMove() {
		return false
	}
	site := siteOf(ch)
	mapx.Put(&d.pinned, site, true)
	if to, ok := before.ordered[site]; ok {
		mapx.Put(&d.ordered, site, to)
	}
	return before.pinned[site]
}

// noteEnter is told when a method of ch starts or goes on.
func (d *delays) noteEnter(ch *object.Chare) {
	if len(d.ordered)+len(d.pinned) > 0 {
		d.review(ch)
	}
}

// review forgets what no longer holds of ch's site.
func (d *delays) review(ch *object.Chare) {
	if len(d.ordered) > 0 && !ch.Moving() { // MigrateTo has called it off, or this is a new element
		delete(d.ordered, siteOf(ch))
	}
	if len(d.pinned) > 0 && d.pinned[siteOf(ch)] && ch.FreeToMove() {
		delete(d.pinned, siteOf(ch))
	}
}

// noteLeave is told when a method returns or waits.
func (d *delays) noteLeave(c *object.Context) {
	if len(d.pinned) > 0 && c.Entry().Threaded && !c.IsThreaded() {
		delete(d.pinned, siteOf(c.Chare()))
	}
}

// noteMove is told of each element that leaves the PE.
func (d *delays) noteMove(ch *object.Chare, to int) {
	site := siteOf(ch)
	if ordered, ok := d.ordered[site]; ok && ordered == to {
		d.moves++
	}
	delete(d.ordered, site)
	delete(d.pinned, site)
}
