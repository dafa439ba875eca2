package main

import (
	"slices"
	"strings"
)

// The programs that run workloads. Each is a folder of bench, and a source in bench/peers.
const (
	workloadsProgram   = "workloads"
	stylesProgram      = "styles"
	transposeProgram   = "transpose"
	collectivesProgram = "collectives"
)

// workload is a row of the table on each path.
type workload struct {
	row, program, name string
	ops                int // in one count; 0 if the count is the same for every system
	count              int // to begin with
	size               []int
}

var reference = []workload{
	{"pingpong 8 B", workloadsProgram, "pingpong", 2, 1000, []int{8}},
	{"pingpong 64 KiB", workloadsProgram, "pingpong", 2, 200, []int{64 << 10}},
	{"pingpong 1 MiB", workloadsProgram, "pingpong", 2, 20, []int{1 << 20}},
	{"rate", workloadsProgram, "rate", 1024, 4, nil},
	{"allreduce", workloadsProgram, "allreduce", 1, 200, nil},
	{"stencil", workloadsProgram, "stencil", 64, 50, nil},
	{"spawn", workloadsProgram, "spawn", 0, 24, nil},
	{"migrate", workloadsProgram, "migrate", 1, 500, nil},
	{"transpose 1 per PE", transposeProgram, "transpose", 1, 2, []int{1}},
	{"transpose 8 per PE", transposeProgram, "transpose", 1, 2, []int{8}},
}

// collectives returns a workload for each at three sizes. That is the size of one member's value, or of one part.
func collectives() (all []workload) {
	for _, name := range []string{"AllreduceInto", "Share", "Allgather", "Alltoall", "ReduceScatter"} {
		for _, size := range []struct {
			name         string
			bytes, count int
		}{{"8 B", 8, 1000}, {"64 KiB", 64 << 10, 200}, {"8 MiB", 8 << 20, 4}} {
			all = append(all, workload{name + " " + size.name, collectivesProgram, name, 1, size.count, []int{size.bytes}})
		}
	}
	return all
}

// grained is the workload that METG runs, with ever less work in a task.
var grained = workload{row: "METG", program: workloadsProgram, name: "stencil"}

const defaultStyles = "plain,balanced,priority,two,sparse,moved,tagged,nested,threaded,call,vector,two+balanced+moved+tagged+priority"

// withStyles returns the reference workloads and the collectives, then one for each mix of styles.
func withStyles(mixes []string) []workload {
	all := slices.Concat(reference, collectives())
	for _, mix := range mixes {
		w := workload{"style " + mix, stylesProgram, mix, 64, 50, nil}
		if w.hasStyle("vector") {
			w.ops = 1
			w.count = 10
		}
		all = append(all, w)
	}
	return all
}

func (w workload) hasStyle(word string) bool {
	return w.program == stylesProgram && slices.Contains(strings.Split(w.name, "+"), word)
}
