// Bank saves one thing that a rebuild could take for another, or restarts and prints what that
// thing does. It always has one meaning of two, and the right output is "right".
//
// The arguments are the sort of thing, how the checkpoint refers to it, and the folder. The tag
// swapped declares the two in the other order. So does BANK_ORDER=backwards, in the same build,
// and so does the one process that gets to make the folder BANK_FIRST.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

type (
	ctx   = chare.Ctx
	none  = chare.None
	entry = func(*Account, *ctx, int)
)

type Account struct {
	open bool
	to   chare.Callback[int]
}

func (*Account) Init(*ctx, none)       {}
func (a *Account) Open(*ctx, none)     { a.open = true }
func (*Account) Right(*ctx, int)       { fmt.Print("right") }
func (*Account) Wrong(*ctx, int)       { fmt.Print("wrong") }
func (*Account) Say(_ *ctx, s string)  { fmt.Print(s) }
func (a *Account) Join(c *ctx, _ none) { chare.Contribute(c, 1, chare.Sum[int](), a.to) }
func (*Account) Where(c *ctx, _ none)  { fmt.Print([]string{"right", "wrong"}[c.PE()]) }
func (a *Account) Aim(c *ctx, _ none)  { a.to = chare.To(chare.ArrayOf[Account](c).At(0), right.entry) }
func (*Account) Speak(c *ctx, s string) {
	chare.Contribute(c, s, right.reducer, chare.To(chare.ArrayOf[Account](c).At(0), (*Account).Say))
}

type word interface{ word() string }

type (
	yes struct{}
	no  struct{}
)

func (yes) word() string { return "right" }
func (no) word() string  { return "wrong" }

func (yes) combine(_, _ string) string { return "right" }
func (no) combine(_, _ string) string  { return "wrong" }

// An ownOption has another name than an Option, and the same number.
type ownOption chare.Option

func say[W word](*Account, *ctx, int) { fmt.Print((*new(W)).word()) }
func pick[W word](_, _ string) string { return (*new(W)).word() }

func first(chare.Index, chare.Shape, int) int  { return 0 }
func second(chare.Index, chare.Shape, int) int { return 1 }

type teller string

func (t teller) tell(*Account, *ctx, int) { fmt.Print(t) }

// things is what one meaning has registered.
type things struct {
	entry     entry
	reducer   chare.Reducer[string]
	placement chare.Placement
	readonly  *chare.Readonly[string]
	sentinel  error
	value     any
	single    func(*ctx) // makes a chare that says its meaning in Arrived
}

var right, wrong things

func (t *things) setEntry(e entry) {
	t.entry = e
	chare.Entry(e).When(func(a *Account, _ int) bool { return a.open })
}

type loud[W word] struct{}

func (*loud[W]) Arrived(*ctx) { fmt.Print((*new(W)).word()) }

// pairs has the ways to register the two meanings that do not depend on the order in the source.
var pairs = map[string][]func(){
	"methods":      {func() { right.setEntry((*Account).Right) }, func() { wrong.setEntry((*Account).Wrong) }},
	"instances":    {func() { right.setEntry(say[yes]) }, func() { wrong.setEntry(say[no]) }},
	"pointers":     {func() { right.setEntry(sayBehind[*yes]) }, func() { wrong.setEntry(sayBehind[*no]) }},
	"methodvalues": {func() { right.setEntry(teller("right").tell) }, func() { wrong.setEntry(teller("wrong").tell) }},
	"twins":        {func() { right.setEntry(signed(1)) }, func() { wrong.setEntry(signed(-1)) }},
	"reducers":     {func() { right.reducer = chare.NewReducer(pick[yes]) }, func() { wrong.reducer = chare.NewReducer(pick[no]) }},
	"placements":   {func() { right.placement = chare.NewPlacement(first) }, func() { wrong.placement = chare.NewPlacement(second) }},
	"readonlies": {
		func() { right.readonly = chare.NewReadonly[string]() },
		func() { wrong.readonly = chare.NewReadonly[string]() },
	},
	"unlike": {func() { right.readonly = chare.NewReadonly[string]() }, func() { chare.NewReadonly[int]() }},
	"sentinels": {
		func() { right.sentinel = errors.New("declined"); chare.RegisterError(right.sentinel) },
		func() { wrong.sentinel = errors.New("declined"); chare.RegisterError(wrong.sentinel) },
	},
	"types": {
		func() {
			type local struct{ W yes }
			chare.RegisterType[local]()
			right.value = local{}
		},
		func() {
			type local struct{ W yes }
			chare.RegisterType[local]()
			wrong.value = local{}
		},
	},
	"chares": {
		func() {
			type local struct{ loud[yes] }
			right.single = single(func(*local, *ctx, none) {})
		},
		func() {
			type local struct{ loud[no] }
			wrong.single = single(func(*local, *ctx, none) {})
		},
	},
}

//go:noinline
func signed(sign int) entry { return func(*Account, *ctx, int) { verdict(sign > 0) } }

func sayBehind[P any](*Account, *ctx, int) {
	fmt.Print(map[string]string{"*main.yes": "right", "*main.no": "wrong"}[fmt.Sprintf("%T", *new(P))])
}

func single[T any](init func(*T, *ctx, none)) func(*ctx) {
	chare.Entry(init)
	return func(c *ctx) { chare.New(c, init, none{}) }
}

type root struct {
	accounts chare.Array[Account]
	value    any
}

func save(c *ctx, how string) (r root) {
	var opts []chare.Option
	if how == "array" {
		opts = append(opts, chare.Placed(right.placement))
	}
	r.accounts = chare.NewArray(c, chare.Shape{2}, (*Account).Init, none{}, opts...)
	switch a := r.accounts.At(0); how {
	case "message":
		chare.Send(c, a, right.entry, 0)
	case "callback":
		r.value = chare.To(a, right.entry)
	case "callbacks":
		r.value = []chare.Callback[int]{chare.To(a, right.entry)}
	case "result":
		chare.Send(c, a, (*Account).Aim, none{})
		chare.WaitQuiescence(c)
		chare.Send(c, a, (*Account).Join, none{})
	case "reduction":
		chare.Send(c, a, (*Account).Speak, "")
	case "set":
		right.readonly.Set(c, "right")
	case "readonly":
		right.readonly.Set(c, "right")
		r.value = right.readonly
	case "option":
		r.value = ownOption(chare.Placed(right.placement))
	case "placement":
		r.value = right.placement
	case "error":
		r.value = []error{right.sentinel}
	case "value":
		r.value = right.value
	case "other":
		r.value = wrong.value
	case "chare":
		right.single(c)
	}
	return r
}

func verdict(ok bool) { fmt.Print(map[bool]string{true: "right", false: "wrong"}[ok]) }

func tellPlace(c *ctx, placed chare.Option) {
	chare.Broadcast(c, chare.NewArray(c, chare.Shape{1}, (*Account).Init, none{}, placed), (*Account).Where, none{})
}

func finish(c *ctx, how string, r root) {
	chare.Broadcast(c, r.accounts, (*Account).Open, none{})
	switch b := r.accounts.At(1); how {
	case "nothing":
		verdict(true)
	case "callback":
		r.value.(chare.Callback[int]).Send(c, 0)
	case "callbacks":
		r.value.([]chare.Callback[int])[0].Send(c, 0)
	case "result":
		chare.Send(c, b, (*Account).Aim, none{})
		chare.WaitQuiescence(c)
		chare.Send(c, b, (*Account).Join, none{})
	case "reduction":
		chare.Send(c, b, (*Account).Speak, "")
	case "array":
		chare.Send(c, b, (*Account).Where, none{})
	case "option":
		tellPlace(c, chare.Option(r.value.(ownOption)))
	case "placement":
		tellPlace(c, chare.Placed(r.value.(chare.Placement)))
	case "set":
		fmt.Print(right.readonly.Get(c))
	case "readonly":
		fmt.Print(r.value.(*chare.Readonly[string]).Get(c))
	case "error":
		verdict(errors.Is(r.value.([]error)[0], right.sentinel))
	case "value":
		verdict(r.value == right.value)
	case "other":
		verdict(r.value == wrong.value)
	}
	chare.WaitQuiescence(c)
}

func main() {
	for _, e := range []func(*Account, *ctx, none){(*Account).Init, (*Account).Open, (*Account).Join, (*Account).Where, (*Account).Aim} {
		chare.Entry(e)
	}
	chare.Entry((*Account).Say)
	chare.Entry((*Account).Speak)
	sort, how, dir := os.Args[1], os.Args[2], os.Args[3]
	chare.RegisterType[chare.Callback[int]]()
	chare.RegisterType[[]chare.Callback[int]]()
	chare.RegisterType[chare.Readonly[string]]()
	chare.RegisterType[[]error]()
	chare.RegisterType[ownOption]()
	chare.RegisterType[chare.Placement]()
	both := literals()[sort]
	if both == nil {
		both = pairs[sort]
		if swapped {
			slices.Reverse(both)
		}
	}
	if os.Getenv("BANK_ORDER") == "backwards" || os.Mkdir(os.Getenv("BANK_FIRST"), 0o777) == nil {
		slices.Reverse(both)
	}
	for _, register := range both {
		register()
	}
	chare.Main(func(c *ctx) error {
		var r root
		if !chare.Restored(c, &r) {
			r = save(c, how)
		} else if os.Getenv("BANK_AGAIN") == "" {
			finish(c, how, r)
			return nil
		}
		return chare.Checkpoint(c, dir, r)
	})
}
