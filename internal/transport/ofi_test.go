//go:build ofi

package transport

import (
	"os"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
)

func init() {
	programs["iWARP"] = func() {
		delete(builtIn, "ibverbs")
		hostRoot, memlock = hostWith("ice"), unlimited
		inJob((*process).ring)
	}
}

// Soft-RoCE stands in for the adapter. Without it, libfabric has only its TCP to offer.
func TestAutoOpensOnlyTheAdaptersProvider(t *testing.T) {
	guest := os.Getenv("SOFTROCE_GUEST") != ""
	if !guest && len(rdma.ThisHost().Ports) > 0 {
		t.Skip("what this host's adapter can do is unknown")
	}
	r := run(t, "iWARP", "+p2", "+no-shm", "100000")
	if guest {
		wantIn(t, r.OK(t), "bytes over ofi")
	} else {
		wantIn(t, r.OK(t)+r.Stderr, "bytes over tcp", "adapter0 (iWARP), but ofi cannot open it", "provider verbs")
	}
}
