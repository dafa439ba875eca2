//go:build ibverbs

package ibverbs

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs/internal/verbs"
)

const (
	wantedInlineBytes = 220  // fills a 256-byte mlx5 work request
	defaultPairs      = 2048 // 128 MiB of send queues on mlx5
	fewestReceives    = 4    // for a peer, where they are not shared
	maxPeerDepth      = 128  // a send queue costs memory for every peer
	maxReads          = 16
	maxPacketBytes    = 64 << 10
	refillBatch       = 16
	longestRun        = 16 // the most inline requests that share one completion; see hold
)

// A plan has the sizes of a device's queues.
type plan struct {
	info        machine.Info
	shape       verbs.Shape // to ask of the next queue pair
	pairLimit   int
	completions int
}

// makePlan fits the queues to the adapter's limits, and the defaults to a memlock limit.
func makePlan(limits verbs.Limits, env machine.Env, askedPairs int, memlock int64) plan {
	asked := env.Tuning
	defaults := machine.Tuning{
		PacketBytes:     8 << 10, // a whole bin of the pool, and two full frames
		RendezvousBytes: 16 << 10,
		Tokens:          1024,
		Receives:        256,
		MaxReceives:     8192,
		PollBatch:       32,
		RingPeers:       16,
		RingBytes:       32 << 10,
		RingMessage:     1 << 10,
		RingAfter:       16,
	}
	shrink(&defaults, asked.PacketBytes, memlock)

	hellos := 2 * helloSlots(env.Size)
	room := limits.CompletionQueue - hellos
	tokens := max(min(cmp.Or(asked.Tokens, defaults.Tokens), room/2), mostRequests)
	receives := min(cmp.Or(asked.MaxReceives, max(asked.Receives, defaults.MaxReceives)), room-tokens)
	p := plan{
		info: machine.Info{
			Name:        "ibverbs",
			MaxPacket:   min(limits.MessageBytes, maxPacketBytes),
			MaxTransfer: min(limits.MessageBytes, 1<<30),
			PeerDepth:   min(tokens, limits.SendQueue, maxPeerDepth),
			TotalDepth:  tokens,
			MaxReceives: min(receives, limits.SharedQueue),
			Registers:   true,
			Pins:        true,
			Defaults:    defaults,
			SendCost:    150 * time.Nanosecond,
			PollCost:    50 * time.Nanosecond,
		},
		// The host's processes share the adapter's queue pairs, and each needs one for hellos.
		pairLimit: max(min(cmp.Or(askedPairs, defaultPairs), limits.QueuePairs/max(len(env.LocalCPUs), 1)-1), 2),
	}
	p.shape = verbs.Shape{Sends: p.info.PeerDepth, InlineBytes: wantedInlineBytes}
	p.completions = hellos + tokens + p.info.MaxReceives
	if limits.SharedQueue == 0 {
		// The receives are divided among the queue pairs, and limit their number.
		lockable := max(receives, defaults.MaxReceives)
		p.pairLimit = max(min(p.pairLimit, cmp.Or(askedPairs, lockable/fewestReceives), (room-tokens)/fewestReceives), 2)
		peers := min(p.pairLimit, max(env.Size-1, 1))
		p.shape.Receives = min(max(receives/peers, fewestReceives), maxPeerDepth, limits.SendQueue)
		p.completions += peers * p.shape.Receives
		p.info.MaxPacket = min(p.info.MaxPacket, max(cmp.Or(asked.PacketBytes, defaults.PacketBytes), machine.MinPacket))
	}
	return p
}

// shrink gives receive buffers a quarter of the memlock limit, and send buffers
// and rings an eighth each. The rest is for large messages and the queues themselves.
func shrink(t *machine.Tuning, askedPacketBytes int, memlock int64) {
	const fewest = 4
	quarter := int(min(memlock/4, 1<<30))
	for t.PacketBytes > 1<<10 && 16*t.PacketBytes > quarter {
		t.PacketBytes /= 2
	}
	packets := quarter / cmp.Or(askedPacketBytes, t.PacketBytes)
	t.MaxReceives = max(min(t.MaxReceives, packets), fewest)
	t.Receives = min(t.Receives, t.MaxReceives)
	t.Tokens = max(min(t.Tokens, packets/2), 2*fewest)
	// A pair of rings takes memory at both ends.
	t.RingPeers = cmp.Or(min(t.RingPeers, quarter/4/t.RingBytes), -1)
}

// explainQueue names the memlock limit, against which adapters count their queues.
func explainQueue(err error) error {
	if limit := rdma.Memlock(); errors.Is(err, syscall.ENOMEM) && limit != rdma.Unlimited {
		return fmt.Errorf("%w; queues count against the memlock limit of %d KiB: raise it with `ulimit -l unlimited`", err, limit>>10)
	}
	return err
}
