// Growth tries each kind of thing that a program can have many of, at two sizes. It prints the cost
// of one among 8n over that of one among n, and fails if that is above 2.5: a call that walks all the
// things of a kind gives nearly 8. Run it from the repository's root:
//
//	go run ./bench/growth
//	go run ./bench/growth -only 'regions.*shm'
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	factor = 8
	limit  = 2.5 // leaves room for a logarithm, and for the larger size to fall out of a cache
)

// paths are one PE, and the ways in which two can be joined.
var paths = []string{"one-pe", "process", "shm", "tcp"}

// bench is one run of the command.
type bench struct {
	dir   string // for what it builds, and for checkpoints
	only  *regexp.Regexp
	runs  int
	least time.Duration
	out   io.Writer
	over  []string // the rows above the limit
}

// trial returns the CPU time of a job with n things.
type trial func(n int) (time.Duration, error)

func main() {
	if i := slices.Index(os.Args, jobFlag); i >= 0 {
		runJob(os.Args[i+1:])
		return
	}
	b := &bench{out: os.Stdout}
	only := flag.String("only", "", `a regular expression that picks rows, such as "regions.*shm"`)
	flag.IntVar(&b.runs, "runs", 3, "interleaved runs of each size, of which the fastest counts")
	flag.DurationVar(&b.least, "least", 30*time.Millisecond, "the CPU time that the smaller size should take")
	flag.Parse()
	if err := b.run(*only); err != nil {
		fmt.Fprintln(os.Stderr, "growth:", err)
		os.Exit(1)
	}
}

func (b *bench) run(only string) (err error) {
	if b.runs < 1 || b.least <= 0 || flag.NArg() > 0 {
		return errors.New("-runs and -least must be positive, and there are no arguments")
	}
	if b.only, err = regexp.Compile(only); err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if b.dir, err = os.MkdirTemp("", "charmgo-growth"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if _, err := cpuTime("go", "build", "-o", b.dir+string(filepath.Separator), "./charmrun", "./bench/growth"); err != nil {
		return fmt.Errorf("%w\nrun this from the repository's root", err)
	}
	fmt.Fprintf(b.out, "%-28s %-8s %8s %10s %10s %6s\n", "kind", "path", "n", "ns at n", "ns at 8n", "ratio")
	for _, k := range kinds {
		for _, path := range paths {
			if err := b.measureKind(k, path); err != nil {
				return fmt.Errorf("%s, %s: %w", k.name, path, err)
			}
		}
	}
	if err := b.measureDeclarations(); err != nil {
		return err
	}
	return b.verdict()
}

func (b *bench) verdict() error {
	if len(b.over) > 0 {
		return fmt.Errorf("the ratio is above %v for %s", limit, strings.Join(b.over, "; "))
	}
	return nil
}

func (b *bench) measureKind(k kind, path string) error {
	if !b.only.MatchString(k.name+" "+path) || k.body == nil && path != paths[0] {
		return nil
	}
	command := []string{filepath.Join(b.dir, "growth"), "+p2"}
	switch path {
	case "one-pe":
		command[1] = "+p1"
	case "shm", "tcp":
		command = []string{filepath.Join(b.dir, "charmrun"), "+p2", "++local", command[0], "+transport", path}
	}
	saved := filepath.Join(b.dir, "checkpoint")
	try := func(n int) (time.Duration, error) {
		job := slices.Concat(command, strings.Fields(k.options), []string{jobFlag, k.name, strconv.Itoa(n), saved})
		took, err := cpuTime(job...)
		if err != nil || !k.restarts {
			return took, err
		}
		again, err := cpuTime(append(job, "+restart", saved)...)
		return took + again, errors.Join(err, os.RemoveAll(saved))
	}
	n, err := b.calibrate(try, k.most/factor)
	if err != nil {
		return err
	}
	return b.compare(k.name, path, n, b.runs, try)
}

// calibrate returns an n that takes long enough to measure, and is no more than most unless that is 0.
func (b *bench) calibrate(try trial, most int) (int, error) {
	empty, err := try(0)
	if err != nil {
		return 0, err
	}
	for n := 64; ; n *= 2 {
		if most > 0 && n >= most {
			return most, nil
		}
		// Twice, since one slow run proves nothing. And the start of a job varies in proportion to itself.
		long := true
		for run := 0; run < 2 && long; run++ {
			took, err := try(n)
			if err != nil {
				return 0, err
			}
			long = took-empty >= max(b.least, empty)
		}
		if long {
			return n, nil
		}
	}
}

// compare prints a row. What a job with nothing in it takes is left out of both sizes.
func (b *bench) compare(name, path string, n, runs int, try trial) error {
	sizes := [...]int{0, n, factor * n}
	var fastest [len(sizes)]time.Duration
	for run := range runs {
		for i, size := range sizes {
			took, err := try(size)
			if err != nil {
				return err
			}
			if run == 0 || took < fastest[i] {
				fastest[i] = took
			}
		}
	}
	small, large := float64(fastest[1]-fastest[0])/float64(n), float64(fastest[2]-fastest[0])/float64(factor*n)
	ratio := large / max(small, 0)
	fmt.Fprintf(b.out, "%-28s %-8s %8d %10.0f %10.0f %6.2f\n", name, path, n, small, large, ratio)
	if !(ratio > 0 && ratio <= limit) {
		b.over = append(b.over, name+", "+path)
	}
	return nil
}

// cpuTime runs a command, and returns the time of all its processes. They do not collect garbage,
// short of a limit, so that neither size pays for a collection that the other escapes.
func cpuTime(command ...string) (time.Duration, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "GOGC=off", "GOMEMLIMIT=1GiB")
	if out, err := cmd.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, out)
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}
