// Charmrun starts a charmgo program as several processes, on this host or on a
// cluster.
//
//	charmrun [options] PROGRAM [arguments]
//
// PROGRAM is a binary, or a Go package to build. charmrun ++help lists the
// options.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch"
)

const usage = `usage: charmrun [options] PROGRAM [arguments]

PROGRAM is a binary, or a Go package to build. Options go before or after it.
`

// A trigger is the option that selects a command.
type trigger interface {
	Name() string
	Given(*options.Set) bool
}

type commandFunc func(opts *options.Set, args []string) error

// An exitCode is the error of a command that has run a job, which has explained itself.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

var commands = map[trigger]commandFunc{}

// command has charmrun call run, and start no job, when it is given the option.
// args are the words that are not options. Each command's file has one line:
//
//	var _ = command(options.Inspect, inspect)
func command(option trigger, run commandFunc) struct{} {
	commands[option] = run
	return struct{}{}
}

func main() { os.Exit(run(options.CommandLine()[1:])) }

func run(args []string) int {
	opts, rest, err := options.ParseLauncher(args)
	if err != nil {
		return fail(launch.CodeUsage, err)
	}
	if options.Help.In(opts) || len(rest) > 0 && (rest[0] == "-h" || rest[0] == "-help" || rest[0] == "--help") {
		fmt.Print(usage, options.Usage(true))
		return 0
	}
	var chosen trigger
	for option := range commands {
		if !option.Given(opts) {
			continue
		} else if chosen != nil {
			return fail(launch.CodeUsage, fmt.Errorf("%s and %s cannot be combined", chosen.Name(), option.Name()))
		}
		chosen = option
	}
	if chosen != nil {
		err := commands[chosen](opts, rest)
		if code, ok := errors.AsType[exitCode](err); ok {
			return int(code)
		} else if err != nil {
			return fail(1, err)
		}
		return 0
	}
	return runJob(opts, rest)
}

func runJob(opts *options.Set, words []string) int {
	job := launch.Job{Options: opts, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	switch {
	case len(words) > 0 && strings.HasPrefix(words[0], "-"):
		return fail(launch.CodeUsage, fmt.Errorf("%s is not a program; charmrun's options begin with +, as in +p4 (see ++help)", words[0]))
	case len(words) > 0:
		job.Program, job.Args = words[0], words[1:]
	case !options.DryRun.In(opts):
		return fail(launch.CodeUsage, fmt.Errorf("no program to run\n%s++help lists them", usage))
	}
	return launchJob(job, catchSignals())
}

func launchJob(job launch.Job, signals <-chan os.Signal) int {
	l := launch.Start(job)
	go obeySignals(signals, l, job.Options)
	defer serveRequests(l)()
	return l.Wait()
}

func fail(code int, err error) int {
	fmt.Fprintln(os.Stderr, "charmrun:", err)
	return code
}
