package main

import (
	"os"

	"github.com/charmgo-hpc/charmgo/chare"
)

type Cell struct{}

func (*Cell) Lost(*chare.Ctx, chare.None)    {}
func (*Cell) Step(*chare.Ctx, int) bool      { return false }
func (*Cell) Init(*chare.Ctx, chare.None)    {}
func (*Cell) InMain(*chare.Ctx, chare.None)  {}
func (*Cell) Helped(*chare.Ctx, chare.None)  {}
func (*Cell) InVar(*chare.Ctx, chare.None)   {}
func (*Cell) Listed(*chare.Ctx, string)      {}
func (*Cell) Mapped(*chare.Ctx, string)      {}
func (*Cell) Unlisted(*chare.Ctx, string)    {}
func (*Cell) Boxed(*chare.Ctx, float64)      {}
func (*Cell) Dormant(*chare.Ctx, chare.None) {}
func (*Cell) Passed(*chare.Ctx, chare.None)  {}
func (*Cell) Nowhere(*chare.Ctx, chare.None) {}

type Outer struct{ Cell }

type Stack[E any] struct{}

func (*Stack[E]) Push(*chare.Ctx, E) {}

func plain(*Cell, *chare.Ctx, int) {}

var (
	inVar         = (*Cell).InVar
	literal       = func(*Cell, *chare.Ctx, int) {}
	forgotten     = func(*Cell, *chare.Ctx, int) {}
	_             = chare.Entry(inVar)
	byName        = map[string]func(*Cell, *chare.Ctx, string){"mapped": (*Cell).Mapped}
	boxed     any = (*Cell).Boxed
)

func register[T, A any](m func(*T, *chare.Ctx, A)) { chare.Entry(m) }

func registerDormant() { chare.Entry((*Cell).Dormant) }

func init() {
	chare.Entry((*Cell).Init)
	chare.Entry((*Stack[int]).Push)
	chare.Entry((*Stack[chare.None]).Push)
	chare.Entry(literal)
	chare.Entry(boxed.(func(*Cell, *chare.Ctx, float64)))
	register((*Cell).Helped)
	for _, m := range []func(*Cell, *chare.Ctx, string){(*Cell).Listed} {
		chare.Entry(m)
	}
	for _, m := range byName {
		chare.Entry(m)
	}
}

func everyUse(c *chare.Ctx, a chare.Array[Cell], none chare.None) {
	chare.Send(c, a.At(0), (*Cell).Lost, none)                   // want unregistered `^the entry Cell.Lost is used but not registered; add chare.Entry\(\(\*Cell\).Lost\) to an init function$`
	chare.Call(c, a.At(0), (*Cell).Step, 0)                      // want unregistered `add chare.Callable\(\(\*Cell\).Step\)`
	chare.Broadcast(c, a, (*Cell).Lost, none)                    // want unregistered `Cell.Lost`
	chare.To(a.At(0), (*Cell).Lost)                              // want unregistered `Cell.Lost`
	chare.ToAll(a, (*Cell).Lost)                                 // want unregistered `Cell.Lost`
	chare.New(c, (*Cell).Lost, none)                             // want unregistered `Cell.Lost`
	chare.NewArray(c, chare.Shape{1}, (*Cell).Lost, none)        // want unregistered `Cell.Lost`
	chare.NewGroup(c, (*Cell).Lost, none)                        // want unregistered `Cell.Lost`
	chare.NewNodeGroup(c, (*Cell).Lost, none)                    // want unregistered `Cell.Lost`
	chare.Insert(c, a.At(0), (*Cell).Lost, none)                 // want unregistered `Cell.Lost`
	chare.OnDemand((*Cell).Lost)                                 // want unregistered `Cell.Lost`
	chare.Iterate(c, (*Cell).Step, chare.Callback[chare.None]{}) // want unregistered `Cell.Step`
	chare.AtSync(c, (*Cell).Lost)                                // want unregistered `Cell.Lost`
}

func create[T, A any](c *chare.Ctx, m func(*T, *chare.Ctx, A)) {
	var zero A
	chare.New(c, m, zero) // want unregistered `Cell.Passed`
}

func push[E any](c *chare.Ctx, e E) {
	chare.New(c, (*Stack[E]).Push, e) // want unregistered `a method expression is a new value each time`
}

func main() {
	chare.Entry((*Cell).InMain)
	chare.Main(func(c *chare.Ctx) error {
		var none chare.None
		chare.New(c, (*Cell).Init, none)
		chare.New(c, (*Cell).InMain, none)
		chare.New(c, (*Cell).Helped, none)
		chare.New(c, (*Cell).InVar, none)
		chare.New(c, (*Cell).Listed, "")
		chare.New(c, (*Cell).Mapped, "")
		chare.New(c, byName[os.Args[0]], "")
		chare.New(c, (*Cell).Boxed, 0)
		chare.New(c, (*Stack[int]).Push, 0)
		chare.New(c, (*Stack[struct{}]).Push, none)
		chare.New(c, literal, 0)
		create(c, (*Cell).Init)
		create(c, (*Cell).Passed)
		push(c, 1)

		chare.New(c, (*Cell).Unlisted, "")      // want unregistered `Cell.Unlisted`
		chare.New(c, (*Stack[string]).Push, "") // want unregistered `\(\*Stack\[string\]\).Push`
		chare.New(c, (*Outer).Init, none)       // want unregistered `\(\*Outer\).Init`
		chare.New(c, plain, 0)                  // want unregistered `chare.Entry\(plain\)`
		chare.New(c, forgotten, 0)              // want unregistered `package variable`
		chare.New(c, (*Cell).Dormant, none)     // want unregistered `call registerDormant, which registers it`
		m := (*Cell).Init
		if c.NumPEs() > 1 {
			m = (*Cell).Nowhere
		}
		func() { chare.New(c, m, none) }() // want unregistered `Cell.Nowhere`
		return nil
	})
}
