package chare_test

import "github.com/charmgo-hpc/charmgo/chare"

// This file has tills: elements that are made on demand, beside the cells or apart from them. Several
// messages race for one, and whichever makes it, it must be made once and count them all.

var churnTills = newChurnKind("element made on demand")

func init() {
	addChurnTaskTypes(churnTaskType{kind: churnTills, draw: drawChurnTill, run: (*churnCell).openTills})
	chare.Entry((*churnTill).Init)
	chare.Entry((*churnTill).InitSlowly).Threaded()
	chare.Entry((*churnTill).Pay)
	chare.Entry((*churnCell).PayTill).When(func(cell *churnCell, p churnPayment) bool { return cell.next >= p.NotBefore })
}

// The traits of an array of tills, in a task's Variant.
const (
	churnTillIsBound = 1 << iota
	churnTillWaitsInInit
	churnTillTraits
)

// A churnTill destroys itself after churnPaymentsEach, so a task's payments make several in turn.
type churnTill struct{ inits, payments int }

const churnPaymentsEach = 3

type churnPayment struct {
	Till                chare.Proxy[churnTill]
	ID, NotBefore, Move int
}

func drawChurnTill(g *churnGenerator, _ int, t *churnTask) bool {
	t.Variant, t.Size = g.IntN(churnTillTraits), 1+g.IntN(3)
	if t.Variant&churnTillIsBound != 0 {
		if g.annexes == 4 {
			return false
		}
		g.annexes++
	}
	for range t.Size {
		g.expect(t.Kind, t.ID, 1)
	}
	return true
}

// openTills has the cells pay, some only in a later step, which may be after a restart.
func (cell *churnCell) openTills(c *ctx, t churnTask) {
	cells, script := churnWorldOf(c).Cells, churnScriptOf(c)
	opts := []chare.Option{chare.OnDemand((*churnTill).Init)}
	if t.Variant&churnTillWaitsInInit != 0 {
		opts[0] = chare.OnDemand((*churnTill).InitSlowly)
	}
	if t.Variant&churnTillIsBound != 0 {
		opts = append(opts, chare.BoundTo(cells))
	}
	till := chare.NewSparseArray[churnTill](c, cells.Shape(), opts...).At(t.To)
	for i := range t.Size * churnPaymentsEach {
		p := churnPayment{till, t.ID, i % 2 * t.NotBefore, nobody}
		if script.Moves && i%3 == 0 {
			p.Move = t.PE
		}
		chare.Send(c, churnCellAt(c, i%script.Keys), (*churnCell).PayTill, p, churnPriority(t.Priority)...)
	}
}

func (*churnCell) PayTill(c *ctx, p churnPayment) { chare.Send(c, p.Till, (*churnTill).Pay, p) }

func (till *churnTill) Init(*ctx, none) { till.inits++ }

func (till *churnTill) InitSlowly(c *ctx, _ none) {
	echo := chare.NewFuture[none](c)
	echo.Callback().Send(c, none{})
	till.Init(c, echo.Get(c))
}

func (till *churnTill) Pay(c *ctx, p churnPayment) {
	till.payments++
	switch {
	case till.payments > churnPaymentsEach: // a held message that gave way still runs after Destroy
		chare.Send(c, p.Till, (*churnTill).Pay, p)
	case till.payments == churnPaymentsEach:
		churnReport(c, churnTills, p.ID, till.inits)
		c.Destroy()
	case p.Move != nobody:
		c.MigrateTo(p.Move % c.NumPEs())
	}
}
