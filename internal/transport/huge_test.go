//go:build huge

package transport

import (
	"strconv"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/jobtest"
)

// It needs 9 GiB of memory.
func TestAMessageAbove4GiB(t *testing.T) {
	size := strconv.Itoa(4<<30 + 4099)
	for _, name := range jobtest.Transports() {
		job := jobtest.Job{Program: "once", Args: []string{"+p2", "+transport", name, size}, Timeout: 10 * time.Minute}
		wantIn(t, jobtest.Run(t, job).OK(t), size+" bytes arrived")
	}
}
