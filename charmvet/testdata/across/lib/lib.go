// Package lib leaves some of its registrations to the program.
package lib

import (
	"example.com/vetted/across/deep"
	"example.com/vetted/across/foreign"
	"github.com/charmgo-hpc/charmgo/chare"
)

type Cell struct{ handle foreign.Handle }

var Open = chare.Entry((*Cell).Sync)

func init() {
	chare.Entry((*Cell).Init)
	chare.Entry((*Cell).closed)
}

func Register() { chare.Entry((*Cell).late) }

func (*Cell) Init(*chare.Ctx, int)   {}
func (*Cell) Step(*chare.Ctx, int)   {}
func (*Cell) Extra(*chare.Ctx, int)  {}
func (*Cell) late(*chare.Ctx, int)   {}
func (*Cell) hidden(*chare.Ctx, int) {}

func (*Cell) Sync(c *chare.Ctx, _ int)   { deep.Sync(c) }
func (*Cell) Wait(c *chare.Ctx, _ int)   { deep.Sync(c) }
func (*Cell) closed(c *chare.Ctx, _ int) { deep.Sync(c) } // want wait `Cell.closed`

func Advance(c *chare.Ctx, to chare.Proxy[Cell]) {
	chare.Send(c, to, (*Cell).Step, 0)
	chare.Send(c, to, (*Cell).late, 0)
	chare.Send(c, to, (*Cell).hidden, 0) // want unregistered `Cell.hidden`
}

// Unused is called by no program, so none has to register what it sends.
func Unused(c *chare.Ctx, to chare.Proxy[Cell]) { chare.Send(c, to, (*Cell).Extra, 0) }

func Sync(c *chare.Ctx) { deep.Sync(c) }

type Store struct{ data []int }

func (s *Store) Put(data []int) { s.data = data }

func Spawn(f func()) { go f() }
