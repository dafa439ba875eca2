package main

import (
	"errors"
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
)

var _ = command(options.Doctor, doctor)

func doctor(opts *options.Set, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("++doctor checks this host and runs no program, but was given %s", args[0])
	}
	wish := rdma.Wish{Device: options.VerbsDevice.In(opts), Port: options.VerbsPort.In(opts), GIDIndex: options.VerbsGIDIndex.In(opts)}
	report, healthy := rdma.Diagnose(rdma.ThisHost(), wish)
	fmt.Print(report)
	if !healthy {
		return errors.New("RDMA cannot be used on this host")
	}
	return nil
}
