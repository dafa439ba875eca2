package main

import (
	"fmt"
	"slices"
	"strings"
)

// markdown returns the results as the tables of docs/performance.md. Each has only
// the rows for which it has a figure.
func (b *bench) markdown() string {
	tables := []string{byPath("workload", b.results, besideFastest), byPeer(b.results), byPath(us+" alone", b.results, alone)}
	if b.old != nil {
		overOld := func(r result) string { return fmt.Sprintf("%.2f", r.overOld) }
		tables = append(tables, byPath("today / "+b.old.name, b.results, overOld))
	}
	return strings.Join(slices.DeleteFunc(tables, func(t string) bool { return t == "" }), "\n")
}

// byPath makes a table with a column for each path.
func byPath(corner string, results []result, cell func(result) string) string {
	var rows [][]string
	for _, r := range results {
		text := cell(r)
		if text == "" {
			continue
		}
		i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == r.row })
		if i < 0 {
			i = len(rows)
			rows = append(rows, append([]string{r.row}, make([]string, len(paths))...))
		}
		rows[i][1+slices.Index(paths, r.path)] = text
	}
	return markdownTable([]string{corner, "one process", "`shm`", "`tcp`"}, rows)
}

// byPeer makes a table of the results in which several families of peers met, with a column for each.
func byPeer(results []result) string {
	var contested []result
	var families []string
	for _, r := range results {
		if !slices.ContainsFunc(r.peers, func(p peerFigure) bool { return p.family() != r.peers[0].family() }) {
			continue
		}
		contested = append(contested, r)
		for _, p := range r.peers {
			families = append(families, p.family())
		}
	}
	slices.Sort(families)
	families = slices.Compact(families)

	var rows [][]string
	for _, r := range contested {
		row := []string{r.row, r.path, grouped(r.today)}
		for _, family := range families {
			cell := ""
			if p, ok := r.among(family).fastest(); ok {
				cell = grouped(p.figure)
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	return markdownTable(append([]string{"ns", "path", us}, families...), rows)
}

func besideFastest(r result) string {
	p, ok := r.fastest()
	if !ok {
		return ""
	}
	cell := fmt.Sprintf("**%s×** %s / %s", rounded(p.figure/r.today), grouped(r.today), grouped(p.figure))
	if p.family() != charm {
		cell += " (" + p.family() + ")"
	}
	return cell
}

func alone(r result) string {
	if len(r.peers) > 0 {
		return ""
	}
	return grouped(r.today) + " " + r.unit
}

func markdownTable(heading []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var table strings.Builder
	rule := slices.Repeat([]string{"---"}, len(heading))
	for _, row := range append([][]string{heading, rule}, rows...) {
		fmt.Fprintf(&table, "| %s |\n", strings.Join(row, " | "))
	}
	return table.String()
}

// rounded shows a ratio with more digits the nearer it is to 1.
func rounded(ratio float64) string {
	switch {
	case ratio < 2:
		return fmt.Sprintf("%.2f", ratio)
	case ratio < 10:
		return fmt.Sprintf("%.1f", ratio)
	default:
		return fmt.Sprintf("%.0f", ratio)
	}
}

// grouped shows a figure with commas between its thousands.
func grouped(f float64) string {
	s := show(f)
	if strings.Contains(s, ".") {
		return s
	}
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}
