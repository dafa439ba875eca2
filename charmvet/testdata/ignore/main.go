package main

import (
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

type Cell struct {
	done chan int //charmvet:ignore this chare never moves
}

var steps int

func (*Cell) Step(*chare.Ctx, int) {
	time.Sleep(1) //charmvet:ignore it stands for work
	time.Sleep(2) // want block `time.Sleep`

	//charmvet:ignore the job has one PE
	steps++
	steps++ // want global `steps`

	//charmvet:ignore
	steps++ // want global `steps`
}

func main() { chare.Entry((*Cell).Step) }
