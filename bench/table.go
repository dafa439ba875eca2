package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// result is what was measured for one row on one path.
type result struct {
	row, path, unit string
	today           float64
	old, overOld    float64 // with -against; the second is today's figure over the first
	peers           []peerFigure
}

type peerFigure struct {
	name   string
	figure float64
}

// family is a peer's name without its layer.
func (p peerFigure) family() string {
	name, _, _ := strings.Cut(p.name, "/")
	return name
}

// fastest returns the peer with the least figure, if there is any peer.
func (r result) fastest() (peerFigure, bool) {
	if len(r.peers) == 0 {
		return peerFigure{}, false
	}
	return slices.MinFunc(r.peers, func(p, q peerFigure) int { return cmp.Compare(p.figure, q.figure) }), true
}

// among returns the result with the peers of one family only.
func (r result) among(family string) result {
	r.peers = slices.DeleteFunc(slices.Clone(r.peers), func(p peerFigure) bool { return p.family() != family })
	return r
}

// lead shows the fastest peer's figure over ours.
func (r result) lead() string {
	p, ok := r.fastest()
	if !ok {
		return ""
	}
	return fmt.Sprintf("%.2f", p.figure/r.today)
}

// heading names the columns that record fills.
func (b *bench) heading() {
	cells := []string{"workload", "path", us}
	if b.old != nil {
		cells = append(cells, b.old.name, "today / old")
	}
	if !b.noPeers {
		cells = append(cells, "fastest peer / "+us, charm+" / "+us, "peers")
	}
	b.row(cells...)
}

// record keeps a result, and adds its row to the table.
func (b *bench) record(r result) {
	b.results = append(b.results, r)
	cells := []string{r.row, r.path, show(r.today) + " " + r.unit}
	if b.old != nil {
		cells = append(cells, show(r.old)+" "+r.unit, fmt.Sprintf("%.2f", r.overOld))
	}
	if !b.noPeers {
		var shown []string
		for _, p := range r.peers {
			shown = append(shown, p.name+" "+show(p.figure))
		}
		cells = append(cells, r.lead(), r.among(charm).lead(), strings.Join(shown, ", "))
	}
	b.row(cells...)
}

func (b *bench) row(cells ...string) { fmt.Fprintln(b.table, strings.Join(cells, "\t")) }

func show(f float64) string {
	if f < 100 {
		return fmt.Sprintf("%.1f", f)
	}
	return fmt.Sprintf("%.0f", f)
}
