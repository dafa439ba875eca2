package monitor_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/internal/observe/monitor"
)

const oddName = "Map[\"a\\b\",\n\xff]"

func listen(t *testing.T) *monitor.Server {
	var now time.Duration
	meter := monitor.NewMeter(3, func() time.Duration { return now }, func() monitor.Traffic { return monitor.Traffic{QueuedBytes: 7} })
	outer, inner := meter.NewEntry("outer"), meter.NewEntry(oddName)
	for _, step := range []func(){func() { meter.Enter(outer) }, func() { meter.Enter(inner) }, meter.Leave} {
		step()
		now += time.Second
	}
	s, err := monitor.Listen("127.0.0.1", 0, func(p *monitor.Page) { p.PEs([]*monitor.Meter{meter}) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func send(t *testing.T, s *monitor.Server, request string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", s.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if _, err := io.WriteString(conn, request); err != nil {
		t.Fatal(err)
	}
	return conn
}

func receive(t *testing.T, conn net.Conn) (status int, body string) {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(data)
}

func TestMethodsAreCountedOnceAndNamesAreEscaped(t *testing.T) {
	values := parseMetrics(t, get(t, "http://"+listen(t).Addr().String()+"/metrics"))
	for name, want := range map[string]float64{
		`charmgo_pe_queued_bytes{pe="3"}`:                                   7,
		`charmgo_pe_busy_seconds_total{pe="3"}`:                             3,
		`charmgo_pe_running_seconds{pe="3"}`:                                3,
		`charmgo_entry_seconds_total{entry="outer"}`:                        2,
		`charmgo_entry_seconds_total{entry="Map[\"a\\b\",\n` + "\uFFFD]\"}": 1,
	} {
		if values[name] != want {
			t.Errorf("%s is not %v in %v", name, want, values)
		}
	}
}

func TestRequests(t *testing.T) {
	s := listen(t)
	plain := func(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: localhost:1\r\n\r\n" }
	const endless = "GET / HTTP/1.1\r\nX: "
	for _, c := range []struct {
		request string
		status  int
		text    string
	}{
		{plain("/"), 200, "/debug/pprof/heap"},
		{plain("/debug/pprof/heap?debug=1"), 200, "heap profile"},
		{plain("/debug/pprof/trace?seconds=0.01"), 200, "trace"},
		{"GET /metrics HTTP/1.0\n\n", 200, "charmgo_"},
		{"GET /metrics HTTP/1.1\r\nHost: [::1]:80\r\n\r\n", 200, "charmgo_"},
		{"GET /metrics HTTP/1.1\r\nhost:elsewhere.example\r\n\r\n", 403, "loopback"},
		{plain("/nothing"), 404, "/metrics"},
		{plain("/debug/pprof/nothing"), 404, "/metrics"},
		{plain("/debug/pprof/profile?seconds=NaN"), 400, "seconds"},
		{plain("/debug/pprof/profile?seconds=1e9"), 400, "up to 600"},
		{plain("/debug/pprof/heap?seconds=1"), 400, "-base"},
		{plain("/debug/pprof/heap?debug=yes"), 400, "debug"},
		{"POST /metrics HTTP/1.1\r\n\r\n", 405, "GET"},
		{"hello\n", 400, "not an HTTP"},
		{plain("%zz"), 400, "%zz"},
		{endless + strings.Repeat("x", 16<<10-len(endless)), 400, "over 16384 bytes"},
	} {
		if status, body := receive(t, send(t, s, c.request)); status != c.status || !strings.Contains(body, c.text) {
			t.Errorf("%.60q: %d %.200q, want %d and %q", c.request, status, body, c.status, c.text)
		}
	}
}

func TestCloseEndsEveryClient(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	s := listen(t)
	const long = "GET /debug/pprof/profile?seconds=600 HTTP/1.0\r\n\r\n"
	send(t, s, "GET /never finished")
	// One of two profiles is refused, which shows that the other is under way.
	statuses := make(chan string, 2)
	for _, conn := range []net.Conn{send(t, s, long), send(t, s, long)} {
		go func() {
			line, _ := bufio.NewReader(conn).ReadString('\r')
			statuses <- line
		}()
	}
	first := <-statuses
	s.Close()
	if second := <-statuses; !strings.Contains(first, "409") || !strings.Contains(second, "200") {
		t.Errorf("two profiles at once got %q and %q", first, second)
	}
}
