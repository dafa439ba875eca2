package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/transport"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A link is an open layer. Options choose among the protocols, and are fixed at
// opening, so the check has several links in turn.
type link struct {
	extra     []string // options beyond the user's
	layer     *machine.Layer
	port      *machine.Port
	pool      *mempool.Pool
	cache     *mempool.Cache
	device    machine.Device
	transport string
	refused   bool // either process has failed to register memory
	greeted   bool
	can       machine.Capability // once greeted
	tune      machine.Tuning
	spins     int // empty polls before each further one yields the CPU
}

// spinTime is about a round trip on a fast network. The peer may be waiting for this CPU.
const spinTime = 5 * time.Microsecond

// basicOptions leave no ring to take the place of packets, and leave room for
// fragments below the rendezvous.
func (c *checker) basicOptions(rendezvous string) []string {
	const largestDefaultPacket = 20 << 10
	above := 3 * max(options.PacketSize.In(c.given), largestDefaultPacket)
	return []string{options.RingPeers.Name(), "0", options.RendezvousAbove.Name(), strconv.Itoa(above), options.Rendezvous.Name(), rendezvous}
}

// connect makes the link one with those options after the user's.
func (c *checker) connect(extra []string) {
	if c.layer != nil && slices.Equal(extra, c.extra) {
		return
	}
	c.disconnect()
	c.begin("opening the transport")
	// A device that gives up says why, which the watch for a hang cannot.
	timeout := (c.patience / 2).String()
	args := slices.Concat([]string{options.VerbsConnect.Name(), timeout, options.OFIConnect.Name(), timeout}, c.given.Args(), extra)
	if options.Device.In(c.given) != "shm" {
		args = append(args, options.NoShm.Name())
	}
	opts, _, err := options.Parse(args)
	c.must(err)
	e, err := transport.OpenDevices(opts, c.session, nil, job.NewLogger(opts, os.Stderr)) // as if alone on its host, it has every adapter
	c.must(err)
	if e.PassedOver != nil {
		c.abandon(fmt.Errorf("a job would fall back to something slower: %w", e.PassedOver))
	}
	devices := e.Devices
	if c.wrap != nil {
		for i, dev := range devices {
			devices[i] = c.wrap(c, dev)
		}
	}
	exchange := func(card []byte) ([][]byte, error) { return c.session.Exchange(0, card) }
	layer, err := machine.Open(machine.Config{Env: e.Env, Devices: devices, Exchange: exchange, Fail: c.fail})
	c.must(err)
	c.link = link{extra: extra, layer: layer, pool: e.Env.Pool, cache: e.Env.Pool.NewCache(), transport: layer.Transport(c.peer), tune: layer.Tuning(c.peer)}
	c.port = layer.NewPort(c.cache, c)
	if c.session.LocalSize <= runtime.NumCPU() {
		c.spins = int(spinTime / max(layer.PollCost(), 10*time.Nanosecond))
	}
	c.device = devices[slices.IndexFunc(devices, func(dev machine.Device) bool { return dev.Info().Name == c.transport })]
	if c.transport == "tcp" && options.Device.In(opts) == "auto" && transport.WantedTag(opts) != "" {
		c.abandon(errors.New("a job would fall back to TCP, since the hosts have no adapter in common"))
	}
}

// greet makes the connection, if that is still to do.
func (c *checker) greet() {
	if c.greeted {
		return
	}
	c.greeted = true
	c.subject = "connecting"
	c.trial(8, func() { c.pingPong(8, 1) })
	c.can = c.layer.Capabilities(c.peer)
}

func (c *checker) disconnect() {
	if c.layer == nil {
		return
	}
	c.meet()
	c.begin("closing the transport")
	if options.Stats.In(c.given) {
		for line := range strings.Lines(c.layer.Stats().String()) {
			c.session.Say(fmt.Sprintf("stats: process %d: %s", c.session.Rank, line))
		}
	}
	c.layer.Stop()
	c.meet() // now neither takes the other's closing for a loss
	old := c.link
	c.link = link{}
	c.must(errors.Join(old.layer.Close(), old.pool.Close()))
	c.meet() // the ports are free again
}
