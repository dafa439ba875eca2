package main

import (
	"fmt"
	"os"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
)

var _ = command(options.Inspect, inspect)

func inspect(opts *options.Set, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("++inspect takes one folder, but %q follows it", args[0])
	}
	return checkpoint.Inspect(os.Stdout, options.Inspect.In(opts))
}
