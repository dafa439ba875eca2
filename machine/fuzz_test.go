package machine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/mempool"
)

// A script is a device whose peer sends what a fuzzer says, and takes everything.
type script struct {
	events  Events
	can     Capability
	packets [][]byte
	shared  []byte
}

func (*script) Info() Info          { return Info{Name: "script", MaxPacket: 4096, MaxTransfer: 4096} }
func (*script) Card() []byte        { return []byte{1} }
func (*script) Reaches(int) bool    { return true }
func (*script) Connect(int)         {}
func (*script) Post(*Work) Status   { return Done }
func (*script) Flush()              {}
func (*script) Arm() bool           { return true }
func (*script) Nudge(int)           {}
func (*script) Counters() []Counter { return nil }
func (*script) Close() error        { return nil }

func (s *script) Start(_ [][]byte, e Events) error { s.events = e; return nil }

func (*script) Register([]byte, mempool.Access) (mempool.Registration, error) {
	return mempool.Registration{}, nil
}

func (s *script) Map(_ int, offset, size uint64, _ bool) ([]byte, error) {
	if !within(offset, size, uint64(len(s.shared))) {
		return nil, errors.New("outside the pool")
	}
	return s.shared[offset:][:size], nil
}

func (s *script) Poll() bool {
	s.events.Connected(1, s.can)
	if len(s.packets) == 0 {
		return false
	}
	p := s.packets[0]
	s.packets = s.packets[1:]
	if len(p) < streamHeadBytes+1 || p[3] != 's' {
		s.events.Packet(1, p)
	} else if s.events.Place(1, p[:streamHeadBytes], uint64(p[streamHeadBytes])) != nil {
		s.events.Placed(1)
	}
	return true
}

type discard struct{ cache *mempool.Cache }

func (discard) Packet(int, []byte)                {}
func (d discard) Buffer(_ int, b *mempool.Buffer) { d.cache.Put(b) }

// Small numbers stand for what a fuzzer would never guess: the ids of the first
// tasks, and of the region.
const (
	someTask   = 1 << indexBits
	someRegion = 16
)

func packet(k kind, data string, head ...uint64) []byte {
	body, _ := binary.Append(nil, binary.LittleEndian, head)
	body = append(body, data...)
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(body))<<32|uint64(k)), body...)
}

// play feeds packets to a layer that has transfers under way, and reports whether
// it gave up on the peer.
func play(t *testing.T, can Capability, packets ...[]byte) (failed bool) {
	pool := mempool.New(mempool.Config{Heap: true})
	dev := &script{can: can, shared: make([]byte, 4096)}
	l, err := Open(Config{
		Env:      Env{Size: 2, Pool: pool, Log: zerolog.Nop(), Tuning: Tuning{PacketBytes: MinPacket, RendezvousBytes: 600, RingAfter: 2, RingBytes: 1}},
		Devices:  []Device{dev},
		Exchange: func(card []byte) ([][]byte, error) { return [][]byte{card, card}, nil },
		Fail:     func(error) {},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	l.maxMessage = 1 << 16
	l.memory.regions = map[uint64]*Region{}
	mem := make([]byte, 3*64)
	l.Expose(mem[64:128])
	cache := pool.NewCache()
	p := l.NewPort(cache, discard{cache})
	p.Send(1, 0, make([]byte, 700))
	theirs := Handle{id: someRegion, size: 64, owner: 1}
	_, errRead := p.Read(theirs, 0, make([]byte, 8), Notify{})
	_, errWrite := p.Write(theirs, 8, make([]byte, 8), nil, Notify{})
	_, _, errAtomic := p.Atomic(theirs, 0, Swap, 0, 0, Notify{})
	if err := errors.Join(errRead, errWrite, errAtomic); err != nil {
		t.Fatal(err)
	}
	p.Advance()
	for dev.packets = packets; len(dev.packets) > 0; {
		p.Advance()
		p.Send(1, 0, mem[:8])
		l.Arm()
	}
	if !bytes.Equal(slices.Concat(mem[:64], mem[128:]), make([]byte, 128)) {
		t.Fatal("memory outside the region was changed")
	}
	return l.stopped.Load()
}

var attach, attached = packet(kindAttach, "", someRegion), packet(kindAttached, "", someRegion, 64, 0, 0)

var badPackets = map[string][][]byte{
	"short":              {{1, 2, 3}},
	"false length":       {append(packet(kindMessage, "abc"), 0)},
	"unknown kind":       {packet(kinds, "")},
	"missing field":      {packet(kindFragment, "", 1, 2)},
	"huge message":       {packet(kindFragment, "a", 1, 1<<60, 0)},
	"fragment past end":  {packet(kindFragment, "ab", 1, 10, 9)},
	"fragment wraps":     {packet(kindFragment, "ab", 1, 10, 1<<64-1)},
	"size changes":       {packet(kindFragment, "a", 1, 10, 0), packet(kindFragment, "a", 1, 20, 15)},
	"loan outside pool":  {packet(kindLend, "", 1, 4097, 0, 0, 0)},
	"repaid twice":       {packet(kindRepay, "", someTask), packet(kindRepay, "", someTask)},
	"grant unasked":      {packet(kindGrant, "", someTask, 1, 0)},
	"odd ring":           {packet(kindRingOffer, "", 3000, 1, 0)},
	"put unattached":     {packet(kindPut, "a", 1, someRegion, 0)},
	"put past end":       {attach, packet(kindPut, "ab", 1, someRegion, 63)},
	"note past end":      {attach, packet(kindPutNote, "ab", 1, someRegion, 0, 3)},
	"get past end":       {attach, packet(kindGet, "", 1, someRegion, 1, 64)},
	"misaligned atomic":  {attach, packet(kindAtomic, "", 1, someRegion, 3, 0, 0)},
	"answer is too long": {attached, packet(kindGot, "123456789", someTask+2, 0, 0)},
}

var goodPackets = [][]byte{
	packet(kindMessage, "abc"), packet(kindFragment, "b", 1, 2, 1), packet(kindFragment, "a", 1, 2, 0),
	packet(kindLend, "", 1, 4096, 0, 0, 1), packet(kindOffer, "key", 2, 5000, 0, 64), packet(kindAsk, "", 3, 5000, 0),
	packet(kindRingOffer, "", 1024, 1, 0), packet(kindRingState, "", 1), packet(kindRingState, "", 2),
	attach, packet(kindPut, "ab", 1, someRegion, 62), packet(kindPutNote, "ab", 1, someRegion, 63, 1),
	packet(kindGet, "", 1, someRegion, 0, 64), packet(kindAtomic, "", 1, someRegion, 56, 1, 0),
	attached, packet(kindGot, "12345678", someTask+2, 0, 0), packet(kindDetach, "", someRegion), packet(kindRepay, "", someTask),
}

const scriptCan = CanRead | CanMap

func TestBadPacketsEndTheConnection(t *testing.T) {
	if play(t, scriptCan, goodPackets...) {
		t.Error("sound packets were refused")
	}
	for name, packets := range badPackets {
		if !play(t, scriptCan, packets...) {
			t.Errorf("%s: accepted", name)
		}
	}
}

func FuzzPackets(f *testing.F) {
	const separator = "\xfe\xfd"
	for _, can := range []Capability{0, scriptCan, CanWrite | CanPoll, CanStream} {
		f.Add(uint8(can), bytes.Join(goodPackets, []byte(separator)))
	}
	for _, packets := range badPackets {
		f.Add(uint8(scriptCan), bytes.Join(packets, []byte(separator)))
	}
	f.Fuzz(func(t *testing.T, can uint8, data []byte) {
		play(t, Capability(can), bytes.Split(data, []byte(separator))...)
	})
}
