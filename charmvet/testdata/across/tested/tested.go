package tested

import "github.com/charmgo-hpc/charmgo/chare"

type Cell struct{}

func (*Cell) Init(*chare.Ctx, int) {}
func (*Cell) Step(*chare.Ctx, int) {}
