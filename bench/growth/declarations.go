package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A program cannot make methods or types as it runs, so one is written that has enough.

const (
	declared     = 500 // the smaller size
	declaredRuns = 10  // as many times -runs, since that size takes only a few milliseconds
)

// declaration is a kind of thing in that program. Both texts take a number.
type declaration struct{ name, declare, register string }

var declarations = []declaration{
	{"entries", "func (*thing) M%d(*chare.Ctx, int) {}", "chare.Entry((*thing).M%d)"},
	{"chare-types", "type chare%d struct{ N int }; func (*chare%[1]d) Init(*chare.Ctx, int) {}", "chare.Entry((*chare%d).Init)"},
	{"registered-types", "type value%d struct{ N int }", "chare.RegisterType[value%d]()"},
}

const declaredMain = `package main

import (
	"os"
	"strconv"

	"github.com/charmgo-hpc/charmgo/chare"
)

type thing struct{}

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	for _, register := range registrations[:n] {
		register()
	}
	chare.Main(func(*chare.Ctx) error { return nil })
}
`

// source returns a program that registers as many of n things as its argument says, and runs a job.
func (d declaration) source(n int) string {
	var text, list strings.Builder
	for i := range n {
		fmt.Fprintf(&text, d.declare+"\n", i)
		fmt.Fprintf(&list, "func() { "+d.register+" },\n", i)
	}
	return fmt.Sprintf("%s\n%s\nvar registrations = []func(){\n%s}\n", declaredMain, &text, &list)
}

func (b *bench) measureDeclarations() error {
	for _, d := range declarations {
		if !b.only.MatchString(d.name + " " + paths[0]) {
			continue
		}
		program := filepath.Join(b.dir, d.name)
		if err := os.WriteFile(program+".go", []byte(d.source(factor*declared)), 0o600); err != nil {
			return err
		}
		if _, err := cpuTime("go", "build", "-o", program+".exe", program+".go"); err != nil {
			return err
		}
		err := b.compare(d.name, paths[0], declared, declaredRuns*b.runs, func(n int) (time.Duration, error) {
			return cpuTime(program+".exe", strconv.Itoa(n), "+p1")
		})
		if err != nil {
			return err
		}
	}
	return nil
}
