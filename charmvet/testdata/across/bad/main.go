// Bad supplies nothing that package lib leaves to it.
package main

import (
	"example.com/vetted/across/foreign"
	"example.com/vetted/across/lib" // want unregistered `^lib/lib.go:\d+: .*add chare.Entry\(\(\*lib.Cell\).Step\)` unregistered `call lib.Register, which registers it` wait `^lib/lib.go:\d+: the entry lib.Cell.Sync`
	"example.com/vetted/across/table"
	"github.com/charmgo-hpc/charmgo/chare"
)

type Own struct {
	store lib.Store
	note  foreign.Note // want travel `note.state`
}

func (o *Own) Init(c *chare.Ctx, data []int) {
	lib.Sync(c)                  // want wait `through lib.Sync, deep.Sync, deep.sync, deep/deep.go:\d+`
	foreign.Pause()              // want block `^foreign/foreign.go:\d+: the entry Own.Init`
	o.store.Put(data)            // want borrowed `store.data`
	lib.Spawn(func() { c.PE() }) // want ctx `a goroutine`
}

func main() {
	chare.Entry((*Own).Init).Borrowed()
	chare.Entry((*lib.Cell).Wait) // want wait `lib.Cell.Wait` travel `the state lib.Cell .* handle.close`
	table.Register[func()]()      // want travel `func\(\)`
	chare.Main(func(c *chare.Ctx) error {
		lib.Advance(c, chare.New(c, (*lib.Cell).Init, 0))
		return nil
	})
}
