package main

import "testing"

var someResults = []result{
	{"rate", "process", "ns", 50, 100, 0.5, []peerFigure{{"Charm++/multicore", 1300}, {"TRAM/multicore", 30}}},
	{"rate", "tcp", "ns", 100, 100, 1, []peerFigure{{"Charm++/mpi", 9000}, {"Charm++/netlrts", 8000}, {"MPI", 8500}}},
	{"style two", "tcp", "ns", 500_000, 400_000, 1.25, []peerFigure{{"Charm++/mpi", 1_750_000}, {"Charm++/netlrts", 2e6}}},
	{"start and end", "shm", "ms", 15, 15, 1, nil},
}

func TestTableHasEveryPeerAndTheRatioOfTheFastest(t *testing.T) {
	b, table := newBench(t, 1, "")
	for _, r := range someResults {
		b.record(r)
	}
	const want = `rate|process|50.0 ns|0.60|26.00|Charm++/multicore 1300, TRAM/multicore 30.0
rate|tcp|100 ns|80.00|80.00|Charm++/mpi 9000, Charm++/netlrts 8000, MPI 8500
style two|tcp|500000 ns|3.50|3.50|Charm++/mpi 1750000, Charm++/netlrts 2000000
start and end|shm|15.0 ms|||
`
	if got := table(); got != want {
		t.Errorf("the table is\n%swant\n%s", got, want)
	}
}

func TestMarkdownHasTheTablesOfTheDocs(t *testing.T) {
	b := &bench{old: &version{name: "v1"}, results: someResults}
	const byPath = " | one process | `shm` | `tcp` |\n| --- | --- | --- | --- |"
	const want = `| workload` + byPath + `
| rate | **0.60×** 50.0 / 30.0 (TRAM) |  | **80×** 100 / 8,000 |
| style two |  |  | **3.5×** 500,000 / 1,750,000 |

| ns | path | charmgo | Charm++ | MPI | TRAM |
| --- | --- | --- | --- | --- | --- |
| rate | process | 50.0 | 1,300 |  | 30.0 |
| rate | tcp | 100 | 8,000 | 8,500 |  |

| charmgo alone` + byPath + `
| start and end |  | 15.0 ms |  |

| today / v1` + byPath + `
| rate | 0.50 |  | 1.00 |
| style two |  |  | 1.25 |
| start and end |  | 1.00 |  |
`
	if got := b.markdown(); got != want {
		t.Errorf("the tables are\n%swant\n%s", got, want)
	}
}
