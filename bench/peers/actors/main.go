// Actors runs the pingpong and rate workloads of docs/performance.md on Proto.Actor.
// Each one runs twice; the first pass warms up and the second is reported.
//
//	actors process pingpong 100000 8
//	actors tcp rate 100
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "actors:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}))
	if len(args) == 1 && args[0] == serveArg {
		return serve(system)
	}
	j, err := parse(args)
	if err != nil {
		return err
	}
	var receiver *actor.PID
	if j.remote {
		if receiver, err = startReceiver(system); err != nil {
			return err
		}
	} else {
		receiver = system.Root.Spawn(actor.PropsFromProducer(newReceiver))
	}

	done := make(chan struct{})
	s := system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return &sender{receiver: receiver, done: done} }))
	var took time.Duration
	for range 2 {
		began := time.Now()
		system.Root.Send(s, j)
		<-done
		took = time.Since(began)
	}
	fmt.Printf("%s %.1f ns/op\n", j.name, float64(took)/float64(j.ops()))
	return nil
}

// A job is one pass of a workload.
type job struct {
	name         string
	remote       bool
	count, bytes int
}

func (j job) ops() int {
	if j.name == "rate" {
		return window * j.count
	}
	return 2 * j.count
}

func parse(args []string) (j job, err error) {
	if len(args) < 3 || len(args) > 4 || args[0] != "process" && args[0] != "tcp" || args[1] != "pingpong" && args[1] != "rate" {
		return j, errors.New("usage: actors process|tcp pingpong|rate COUNT [BYTES]")
	}
	j = job{name: args[1], remote: args[0] == "tcp", bytes: 8}
	if j.count, err = strconv.Atoi(args[2]); err != nil || j.count < 1 {
		return j, fmt.Errorf("the count %q is not a positive number", args[2])
	}
	if len(args) == 4 {
		if j.bytes, err = strconv.Atoi(args[3]); err != nil || j.bytes < 0 || j.bytes > maxBytes {
			return j, fmt.Errorf("the size %q is not a number from 0 to %d", args[3], maxBytes)
		}
	}
	return j, nil
}
