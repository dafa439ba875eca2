package options

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Options of the ibverbs transport.
var (
	VerbsDevice       = String("+ibv-device", Verbs, "NAME", "", "the adapter, such as mlx5_0, or several on one network, with commas between").Shown("InfiniBand before RoCE, then the fastest, then the nearest")
	VerbsStripe       = Bool("+ibv-stripe", Verbs, "every process stripes large transfers over all the adapters, which may be on separate networks")
	VerbsPort         = Int("+ibv-port", Verbs, 0, 1, 255, "the adapter's port").Shown("the best that is active")
	VerbsGIDIndex     = Int("+ibv-gid-index", Verbs, -1, 0, 255, "the entry of the port's GID table").Shown("RoCE v2 first, and IPv4 before IPv6")
	VerbsMTU          = Int("+ibv-mtu", Verbs, 0, 256, 4096, "the path MTU: 256, 512, 1024, 2048 or 4096").Shown("the smaller of the two ports'")
	VerbsServiceLevel = Int("+ibv-sl", Verbs, 0, 0, 15, "the service level")
	VerbsTrafficClass = Int("+ibv-traffic-class", Verbs, 0, 0, 255, "the traffic class; on RoCE v2, 4 times the DSCP").Shown("the system's, or 0")
	VerbsPKey         = ranged("+ibv-pkey", Verbs, "KEY", "a P_Key (such as 0x8001)", 0, 1, 0xffff, parsePKey, formatPKey, "the InfiniBand partition").Shown("one that the port is a full member of")
	VerbsQueuePairs   = Int("+ibv-queue-pairs", Verbs, 2048, 2, 1<<24, "the most that a process keeps open on an adapter")
	VerbsStrictOrder  = Bool("+ibv-strict-order", Verbs, "register no memory with relaxed ordering")
	VerbsAckTimeout   = Int("+ibv-timeout", Verbs, 18, 1, 31, "a peer is dead after 7 tries of 4.096 µs × 2^N each")
	VerbsConnect      = Duration("+ibv-connect-timeout", Verbs, time.Minute, time.Millisecond, "how long a peer may take to answer when a queue pair is opened or closed")
)

// parsePKey reads hexadecimal, with or without 0x, since no tool shows a P_Key in any other way.
func parsePKey(s string) (int, error) {
	n, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(s), "0x"), 16, 31)
	return int(n), err
}

func formatPKey(n int) string { return fmt.Sprintf("%#x", n) }

// OFIConnect is the one option of the ofi transport.
var OFIConnect = Duration("+ofi-connect-timeout", Fabrics, time.Minute, time.Millisecond, "how long libfabric may try to connect to a peer")
