// Workloads runs one of the reference workloads of docs/performance.md twice,
// and prints the time of the second pass.
//
//	charmrun +p2 ./bench/workloads pingpong 100000 8
package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

const (
	window        = 1024
	elementsPerPE = 64
)

func main() {
	chare.Main(func(c *chare.Ctx) error {
		name, job, err := parse(os.Args[1:])
		if err != nil || name == "start" {
			return err
		}
		width := 2
		if name == "allreduce" || name == "stencil" {
			width = elementsPerPE * c.NumPEs()
		}
		ready := chare.NewFuture[chare.None](c)
		workers := chare.NewArray(c, chare.Shape{width}, (*Worker).Init, ready.Callback())
		ready.Get(c)
		var ns float64
		for range 2 {
			if ns, err = pass(c, workers, name, job); err != nil {
				return err
			}
		}
		fmt.Printf("%s %.1f ns/op\n", name, ns)
		return nil
	})
}

func parse(args []string) (name string, job Job, err error) {
	if len(args) < 2 || len(args) > 3 {
		return "", job, errors.New("usage: workloads NAME COUNT [BYTES|WORK]")
	}
	if job.Count, err = strconv.Atoi(args[1]); err != nil || job.Count < 1 {
		return "", job, fmt.Errorf("the count %q is not a positive number", args[1])
	}
	if args[0] == "pingpong" {
		job.Size = 8
	}
	if len(args) == 3 {
		if job.Size, err = strconv.Atoi(args[2]); err != nil || job.Size < 0 {
			return "", job, fmt.Errorf("the size %q is not a number from 0 up", args[2])
		}
	}
	return args[0], job, nil
}

// pass runs a workload once, and returns the nanoseconds of one operation.
func pass(c *chare.Ctx, workers chare.Array[Worker], name string, job Job) (float64, error) {
	done, ops := chare.NewFuture[int](c), job.Count
	job.Done = done.Callback()
	began := time.Now()
	switch name {
	case "pingpong":
		chare.Send(c, workers.At(0), (*Worker).StartPing, job)
		ops *= 2
	case "rate":
		chare.Send(c, workers.At(0), (*Worker).StartRate, job)
		ops *= window
	case "allreduce":
		chare.Broadcast(c, workers, (*Worker).StartAllreduce, job)
	case "stencil":
		chare.Broadcast(c, workers, (*Worker).StartStencil, job)
		ops *= elementsPerPE
	case "migrate":
		chare.Send(c, workers.At(0), (*Worker).StartHops, job)
	case "spawn":
		chare.New(c, (*Fib).Root, job)
	case "overlap":
		chare.Send(c, workers.At(0), (*Worker).SendThenCompute, job)
	case "idle":
		done.GetWithin(c, time.Duration(job.Count)*time.Millisecond)
		return 0, nil
	default:
		return 0, fmt.Errorf("there is no workload %q", name)
	}
	result := done.Get(c)
	switch name {
	case "spawn":
		ops = 2*result - 1
	case "overlap":
		return float64(result), nil
	}
	return float64(time.Since(began)) / float64(ops), nil
}
