package options

import (
	"errors"
	"math"
	"net"
	"strconv"
	"strings"
)

// Options of tracing and monitoring.
var (
	Trace      = String("+trace", Observing, "FILE", "", "record every method, message, idle span, migration and balancing step, for Perfetto or charmrun ++report")
	TraceLimit = Size("+trace-limit", Observing, 1<<30, 1<<20, math.MaxInt, "stop recording, with a warning, when the trace is about this large")
	Monitor    = Custom("+monitor", Observing, "[HOST:]PORT", Address{}, parseAddress,
		"serve Prometheus counters and pprof, on loopback unless HOST is given; the processes of a host take PORT, PORT+1 and so on, and 0 takes any")
)

// An Address is where to listen.
type Address struct {
	Host string
	Port int
}

func parseAddress(text string) (Address, error) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, digits, err := net.SplitHostPort(text)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	if err != nil || portErr != nil {
		return Address{}, errors.New("want a port from 0 to 65535, as in 9100 or 0.0.0.0:9100")
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return Address{host, int(port)}, nil
}
