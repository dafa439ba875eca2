// Package table registers from a table, as generic code must.
package table

import "github.com/charmgo-hpc/charmgo/chare"

type part[E any] struct{ items []E }

func (p *part[E]) Add(_ *chare.Ctx, items []E) { p.items = items } // want borrowed `part.Add`
func (*part[E]) Sync(c *chare.Ctx, _ int)      { chare.Barrier(c) }
func (*part[E]) Stall(c *chare.Ctx, _ int)     { chare.Barrier(c) } // want wait `part.Stall`
func (*part[E]) Lost(*chare.Ctx, int)          {}

type Methods[E any] struct {
	add               func(*part[E], *chare.Ctx, []E)
	sync, stall, lost func(*part[E], *chare.Ctx, int)
}

func Register[E any]() *Methods[E] {
	m := &Methods[E]{add: (*part[E]).Add, sync: (*part[E]).Sync, stall: (*part[E]).Stall, lost: (*part[E]).Lost}
	chare.Entry(m.add).Borrowed()
	chare.Entry(m.sync).Threaded()
	chare.Entry(m.stall)
	return m
}

func (m *Methods[E]) Use(c *chare.Ctx) {
	p := chare.New(c, m.add, nil)
	chare.Send(c, p, m.sync, 0)
	chare.Send(c, p, m.stall, 0)
	chare.Send(c, p, m.lost, 0) // want unregistered `part.Lost .* from the table`
}
