package jobtest

import (
	"fmt"
	"regexp"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
)

// A library is ucx or ofi, in a job that is meant to exercise it. On one host, shm
// would otherwise carry everything. The zero value is for any other job.
type library struct {
	name      string
	hideStats bool // the test has not asked for them
}

func libraryOf(job Job) library {
	opts, _, _ := options.ParseLauncher(job.Args) // Start reports the error
	if name := options.Device.In(opts); !job.WithShm && (name == "ucx" || name == "ofi") {
		return library{name, !options.Stats.In(opts)}
	}
	return library{}
}

func (l library) options() []string {
	if l.name == "" {
		return nil
	}
	return []string{options.NoShm.Name(), options.Stats.Name()}
}

var (
	statsLine     = regexp.MustCompile(`(?m)^stats: .*\n`)
	connectedLine = regexp.MustCompile(`(?m)^stats: process (\d+): messages:.* connections=[1-9]`)
)

// verify checks that each process that has talked to another did so by the library
// alone. It returns r as the test expects it.
func (l library) verify(r Result) (Result, error) {
	if l.name == "" {
		return r, nil
	}
	for _, m := range connectedLine.FindAllStringSubmatch(r.Stderr, -1) {
		has := func(pattern string) bool {
			return regexp.MustCompile(`(?m)^stats: process ` + m[1] + `: ` + pattern).MatchString(r.Stderr)
		}
		if has("shm:") || !has(l.name+":.* operations=[1-9]") {
			return r, fmt.Errorf("%s did not carry all the traffic of process %s", l.name, m[1])
		}
	}
	if l.hideStats {
		r.Stderr = statsLine.ReplaceAllString(r.Stderr, "")
	}
	return r, nil
}
