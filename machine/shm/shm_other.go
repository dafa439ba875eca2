//go:build !linux

package shm

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/machine"
)

// Open fails with [machine.ErrNoDevice].
func Open(machine.Env) (machine.Device, error) {
	return nil, fmt.Errorf("shared memory needs Linux; use +transport tcp: %w", machine.ErrNoDevice)
}
