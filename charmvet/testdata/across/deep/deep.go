// Package deep is imported only by package lib.
package deep

import "github.com/charmgo-hpc/charmgo/chare"

func Sync(c *chare.Ctx) { sync(c) }

func sync(c *chare.Ctx) { chare.Barrier(c) }
