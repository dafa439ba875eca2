// Good supplies all that package lib leaves to it.
package main

import (
	_ "example.com/vetted/across/codecs"
	"example.com/vetted/across/foreign"
	"example.com/vetted/across/lib"
	"example.com/vetted/across/table"
	"github.com/charmgo-hpc/charmgo/chare"
)

type Own struct{ notes []*foreign.Note }

func (*Own) Init(c *chare.Ctx, _ foreign.Handle) {
	lib.Sync(c)
	foreign.Cache(1)
}

func main() {
	chare.Entry((*Own).Init).Threaded()
	chare.Entry((*lib.Cell).Step)
	chare.Entry((*lib.Cell).Wait).Threaded()
	lib.Open.Threaded()
	lib.Register()
	notes := table.Register[foreign.Note]()
	chare.Main(func(c *chare.Ctx) error {
		lib.Advance(c, chare.New(c, (*lib.Cell).Init, 0))
		notes.Use(c)
		return nil
	})
}
