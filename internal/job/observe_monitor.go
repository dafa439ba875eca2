package job

import (
	"net"
	"strconv"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/observe/monitor"
	"github.com/charmgo-hpc/charmgo/internal/observe/trace"
)

type balanceCounts struct {
	moves, steps atomic.Uint64
	last         atomic.Pointer[trace.Step]
}

// scraper gathers the metrics of a process.
type scraper struct {
	job     *Job
	meters  []*monitor.Meter
	balance *balanceCounts
}

func (j *Job) startMonitor(balance *balanceCounts) error {
	s := &scraper{job: j, balance: balance}
	for lane, p := range j.Node.PEs() {
		j.probes[lane].meter = monitor.NewMeter(p.ID(), p.Now, func() monitor.Traffic {
			c := p.Counters()
			return monitor.Traffic{Sent: c.Sent, Received: c.Received, QueuedBytes: c.QueuedBytes}
		})
		s.meters = append(s.meters, j.probes[lane].meter)
	}
	address := options.Monitor.In(j.Options)
	if address.Port != 0 && j.Session != nil {
		address.Port += j.Session.LocalRank
	}
	server, err := monitor.Listen(address.Host, address.Port, s.collect)
	if err != nil {
		return err
	}
	j.AtExit(func(bool) { server.Close() })
	if server.Addr().Addr().IsUnspecified() {
		address.Host = j.host()
	}
	j.say("process %d on %s is monitored at http://%s/", j.Node.Config().Rank, j.host(), net.JoinHostPort(address.Host, strconv.Itoa(int(server.Addr().Port()))))
	return nil
}

func (s *scraper) collect(page *monitor.Page) {
	page.PEs(s.meters)
	page.Metric("charmgo_migrations_total", monitor.Counter, "Chares that have left a PE of this process.")
	page.Sample(float64(s.balance.moves.Load()))
	page.Metric("charmgo_balancing_steps_total", monitor.Counter, "Balancing steps that this process has led.")
	page.Sample(float64(s.balance.steps.Load()))
	if last := s.balance.last.Load(); last != nil && last.Before > 0 {
		page.Metric("charmgo_imbalance_ratio", monitor.Gauge, "The fullest PE's load over the mean, before the last balancing step.")
		page.Sample(last.Before)
	}
	page.Metric("charmgo_machine", monitor.Untyped, "The counters and levels of the machine layer that +stats prints.")
	for _, c := range s.job.Layer.Stats() {
		page.Sample(float64(c.Value), "name", c.Name)
	}
}
