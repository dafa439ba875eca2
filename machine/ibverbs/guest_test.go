//go:build ibverbs

package ibverbs

import (
	"os"
	"os/exec"
	"testing"
)

// NeedGuest guards tests that change devices and limits, or know rxe0.
func NeedGuest(t *testing.T) {
	t.Helper()
	if os.Getenv("SOFTROCE_GUEST") != "" {
		return
	}
	if os.Getenv("CI") != "" {
		t.Fatal("not in the Soft-RoCE guest")
	}
	t.Skip("use go test -exec scripts/softroce-run")
}

func guestShell(t *testing.T, script string) {
	t.Helper()
	NeedGuest(t)
	if out, err := exec.Command("sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin; "+script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
}

// SpareAdapter adds the adapter rxe9, which is like rxe0 but on a network of its own,
// and returns a function that sets its link up or down.
func SpareAdapter(t *testing.T) (setLink func(state string)) {
	guestShell(t, "ip link add spare type dummy; ip addr add 198.51.100.1/24 dev spare; rdma link add rxe9 type rxe netdev spare")
	t.Cleanup(func() { guestShell(t, "rdma link delete rxe9; ip link delete spare") })
	return func(state string) { guestShell(t, "ip link set spare "+state) }
}

// JoinedAdapters adds near0 and near1, with a cable between them. They are faster than rxe0.
func JoinedAdapters(t *testing.T) {
	guestShell(t, `ip link add cable0 type veth peer name cable1
		for i in 0 1; do
			echo 1 >/proc/sys/net/ipv4/conf/cable$i/accept_local
			ip addr add 203.0.113.1$i/24 dev cable$i
			ip link set cable$i up
		done
		for i in 0 1; do rdma link add near$i type rxe netdev cable$i; done`)
	t.Cleanup(func() { guestShell(t, "rdma link delete near0; rdma link delete near1; ip link delete cable0") })
}
