package snapshot

import (
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// Checksums find damage, but not a writer's mistake. The core trusts that a message reaches a chare
// of its entry's type, and that IDs are not used twice, so this file checks that records fit together.

func (l *loader) wellFormed(id ident.ID, head *saved.Collection) bool {
	leader := l.pe.Collection(head.BoundTo)
	switch {
	case id.Class() < ident.ClassArray, id.Class() > ident.ClassNodeGroup, id.Serial() > l.savedRun.LastCollection,
		l.pe.Collection(id) != nil, head.BoundTo != 0 && (leader == nil || leader.Shape != head.Shape),
		(head.Placement == ident.PerNode) != (id.Class() == ident.ClassNodeGroup):
		return false
	case id.Class() != ident.ClassArray:
		return head.Shape == ident.Shape{} && leader == nil && !head.Sparse && !head.Balanced &&
			(head.Placement == ident.PerNode || head.Placement == ident.Blocks)
	}
	shape, err := ident.PackShape(head.Shape.Extents())
	return err == nil && shape == head.Shape
}

// fits reports whether a record of a collection may have a key.
func (l *loader) fits(c *object.Collection, kind uint32, index uint64) bool {
	switch {
	case kind == saved.KindLedger:
		return true
	case c.ID.Class() != ident.ClassArray:
		return kind == saved.KindElement && index < l.savedSize(c) || kind == saved.KindRemainsAtHome && index >= l.savedSize(c)
	}
	return kind == saved.KindGuests || kind > saved.KindGuests && kind <= saved.KindMessage && index < c.Size()
}

// requireEntry fails unless a name is that of an entry of typ. It returns nil then.
func (l *loader) requireEntry(name string, typ *object.Type, orBuiltin bool) *object.Entry {
	e, err := l.pe.Program().EntryByName(name)
	if l.r.Check(err) && l.r.Require(e.Type == typ && e.Arg != nil || orBuiltin && e.Type == nil) {
		return e
	}
	return nil
}

// demandInit returns what an array's Spec has as OnDemand.
func (l *loader) demandInit(head *saved.Collection, typ *object.Type) (label uint16) {
	if head.OnDemand == "" {
		return 0
	}
	if e := l.requireEntry(head.OnDemand, typ, false); l.r.Require(e != nil && e.Arg.Size == 0 && head.Sparse) {
		return e.Label()
	}
	return 0
}

func (l *loader) checkChare(head *saved.Chare, typ *object.Type, inArray bool) {
	for _, m := range head.Held {
		l.requireEntry(m.Entry, typ, false)
	}
	if head.Resume != "" {
		e := l.requireEntry(head.Resume, typ, false)
		l.r.Require(e != nil && e.Arg.Size == 0)
	}
	l.r.Require(inArray || !head.Guest && head.Resume == "")
}

func (l *loader) checkPartial(p *saved.Partial) {
	mode := p.To.Mode()
	if p.ToEntry == "" {
		l.r.Require(p.To == ident.Callback{} || p.Op != nil && mode == ident.ModeFuture || p.Lost != "" && mode >= ident.ModeOne && mode <= ident.ModeWaiters)
		return
	}
	e, err := l.pe.Program().EntryByName(p.ToEntry)
	if l.r.Check(err) {
		called, _ := l.pe.Program().Called(p.To)
		target := l.pe.Collection(p.To.Target.ID)
		l.r.Require(called == e.StableName() && mode >= ident.ModeOne && mode <= ident.ModeSection && (target == nil || target.Type() == e.Type))
	}
}

// checkMembers fails unless this PE has its member of every group.
func (l *loader) checkMembers() {
	ppn := l.pe.Sched().Node().Config().PPN
	for c := range l.pe.Collections {
		key := uint64(l.pe.ID())
		if c.ID.Class() == ident.ClassNodeGroup {
			key /= uint64(ppn)
		}
		l.r.Require(c.ID.Class() == ident.ClassArray || c.Home(key) != l.pe.ID() || c.Find(key) != nil || c.Ending())
	}
}
