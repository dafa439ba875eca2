//go:build long

package main

import "testing"

func TestTrafficOf256Processes(t *testing.T) { checkLarge(t, shape{256, 1, 1, 1 << 14}) }

func TestPathsOf4096PEs(t *testing.T) {
	checkSmall(t, 16, 256, 4096, "Allreduce", "Broadcast", "Share", "Allgather")
}
