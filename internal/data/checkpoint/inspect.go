package checkpoint

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// Verify checks every byte of the checkpoint in dir. A job may be replacing it meanwhile.
func Verify(dir string) (*Manifest, error) {
	m, err := ReadManifest(dir)
	for err == nil {
		damage := m.verify(dir)
		if damage == nil {
			return m, nil
		}
		checked := m.ID
		if m, err = ReadManifest(dir); err == nil && m.ID == checked {
			err = damage
		}
	}
	return nil, err
}

func (m *Manifest) verify(dir string) error {
	for n := range m.Parts {
		r, err := m.Open(dir, n)
		if err != nil {
			return err
		}
		for rec := range r.Records() {
			if err = r.Check(rec); err != nil {
				break
			}
		}
		if r.Close(); err != nil {
			return err
		}
	}
	return nil
}

// Inspect verifies the checkpoint in dir and lists its contents to w.
func Inspect(w io.Writer, dir string) error {
	m, err := Verify(dir)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "checkpoint\t%s\nprogram\t%s\nwritten\t%s\nformat\tversion %d\n",
		dir, printable(cmp.Or(m.Program, "unknown")), m.Written().UTC().Format(time.RFC3339), m.Version)
	fmt.Fprintf(table, "PEs\t%d\nprocesses\t%d\nparts\t%d, with %d bytes\nstatus\tok: every checksum verified\n\n",
		m.PEs, m.Processes, len(m.Parts), m.Bytes())
	fmt.Fprint(table, "KIND\tCOUNT\tBYTES\tTYPE\n")
	for _, item := range m.Contents {
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\n", printable(item.Kind), item.Count, item.Bytes, printable(item.Type))
	}
	return table.Flush()
}

// printable keeps text from a file from driving the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}
