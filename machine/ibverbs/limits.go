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
	// wantedInlineBytes fills a 256-byte mlx5 work request. No call reports an
	// adapter's limit, so less is asked for if it is refused.
	wantedInlineBytes = 220
	maxPeerDepth      = 128 // a send queue costs memory for every peer
	maxReads          = 16
	maxPacketBytes    = 64 << 10
	refillBatch       = 16
	longestRun        = 16 // the most inline requests that share one completion; see hold
)

// describe fits the queues to the adapter's limits, and the defaults to a memlock
// limit. reserved is the part of the completion queue that the handshake needs.
func describe(limits verbs.Limits, asked machine.Tuning, reserved int, memlock int64) machine.Info {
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

	room := limits.CompletionQueue - reserved
	tokens := max(min(cmp.Or(asked.Tokens, defaults.Tokens), room/2), 2)
	receives := cmp.Or(asked.MaxReceives, max(asked.Receives, defaults.MaxReceives))
	return machine.Info{
		Name:        "ibverbs",
		MaxPacket:   min(limits.MessageBytes, maxPacketBytes),
		MaxTransfer: min(limits.MessageBytes, 1<<30),
		PeerDepth:   min(tokens, limits.SendQueue, maxPeerDepth),
		TotalDepth:  tokens,
		MaxReceives: min(receives, limits.SharedQueue, room-tokens),
		Registers:   true,
		Pins:        true,
		Defaults:    defaults,
		SendCost:    150 * time.Nanosecond,
		PollCost:    50 * time.Nanosecond,
	}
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
