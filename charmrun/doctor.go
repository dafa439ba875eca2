package main

import (
	"errors"
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/transport"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
)

var _ = command(options.Doctor, doctor)

func doctor(opts *options.Set, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("++doctor checks this host and runs no program, but was given %s", args[0])
	}
	report, healthy := rdma.Diagnose(rdma.ThisHost(), transport.Wish(opts))
	fmt.Print(report)
	if !healthy {
		return errors.New("RDMA cannot be used on this host")
	}
	return nil
}
