package machine

import (
	"fmt"
	"strings"
)

type counters struct {
	messagesSent, messagesReceived, bytesSent uint64
	packetsSent, packetsReceived, fragmented  uint64
	ringSent, ringReceived, ringFull          uint64
	ringsOpened                               uint64
	loans, streams, reads, writes             uint64
	tokenWaits, tokensPeak, deviceBusy        uint64
	receiveRefills, receiveGrowths            uint64
	registrationsRefused                      uint64
	connections, unsentPeak                   uint64
	direct, native, emulated                  uint64
}

// addSent counts one message of that size.
func (n *counters) addSent(bytes int) {
	n.messagesSent++
	n.bytesSent += uint64(bytes)
}

// Stats is a list of counters. Those of a device begin with its name.
type Stats []Counter

// Stats returns the counters of the layer, its pool and its devices.
func (l *Layer) Stats() Stats {
	l.lock()
	defer l.unlock()
	n, pool := &l.count, l.cfg.Pool.Stats()
	var receives int
	for _, k := range l.links {
		receives += len(k.receives.all)
	}
	s := Stats{
		{"messages.sent", n.messagesSent}, {"messages.received", n.messagesReceived}, {"messages.bytes", n.bytesSent},
		{"messages.peak-unsent-bytes", n.unsentPeak}, {"messages.connections", n.connections},
		{"ring.sent", n.ringSent}, {"ring.received", n.ringReceived}, {"ring.full", n.ringFull}, {"ring.opened", n.ringsOpened},
		{"packets.sent", n.packetsSent}, {"packets.received", n.packetsReceived}, {"packets.fragmented", n.fragmented},
		{"large.lent", n.loans}, {"large.streamed", n.streams}, {"large.read", n.reads}, {"large.write", n.writes},
		{"tokens.waits", n.tokenWaits}, {"tokens.peak", n.tokensPeak}, {"tokens.device-busy", n.deviceBusy},
		{"receives.buffers", uint64(receives)}, {"receives.refills", n.receiveRefills}, {"receives.growths", n.receiveGrowths},
		{"remote.direct", n.direct}, {"remote.native", n.native}, {"remote.emulated", n.emulated},
		{"pool.bytes", pool.Bytes}, {"pool.peak-bytes", pool.PeakBytes}, {"pool.slabs", pool.Slabs},
		{"pool.released", pool.Released}, {"pool.oversize", pool.Oversize},
		{"pool.registrations", l.registrations.Load()}, {"pool.refused", n.registrationsRefused},
	}
	for _, k := range l.links {
		if k.used && !l.closed {
			for _, c := range k.dev.Counters() {
				s = append(s, Counter{k.info.Name + "." + c.Name, c.Value})
			}
		}
	}
	return s
}

// Value returns the counter of that name, and whether there is one.
func (s Stats) Value(name string) (uint64, bool) {
	for _, c := range s {
		if c.Name == name {
			return c.Value, true
		}
	}
	return 0, false
}

// String returns a line for each group of counters, such as "ring: sent=9 full=0".
func (s Stats) String() string {
	var out strings.Builder
	last := ""
	for i, c := range s {
		group, name, _ := strings.Cut(c.Name, ".")
		if group != last {
			last = group
			if i > 0 {
				out.WriteByte('\n')
			}
			out.WriteString(group + ":")
		}
		fmt.Fprintf(&out, " %s=%d", name, c.Value)
	}
	return out.String()
}
