package monitor_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){"stuck": func() { chare.Main(stuck) }})
	os.Exit(m.Run())
}

const ticks = 25

type Cell struct{}

func init() {
	chare.Entry((*Cell).Init)
	chare.Entry((*Cell).Tick)
	chare.Entry((*Cell).Never).When(func(*Cell, chare.None) bool { return false })
	chare.Entry((*Cell).Block)
	chare.Callable((*Cell).Warm).Threaded()
	chare.Entry((*Cell).Wait).Threaded()
}

func (*Cell) Init(*chare.Ctx, chare.None)  {}
func (*Cell) Tick(*chare.Ctx, chare.None)  {}
func (*Cell) Never(*chare.Ctx, chare.None) {}

// Warm leaves a used coroutine and a used worker behind.
func (*Cell) Warm(c *chare.Ctx, _ chare.None) bool {
	return chare.Go(c, func() bool { return true }).Get(c)
}

func (*Cell) Wait(c *chare.Ctx, _ chare.None) { chare.Go(c, sleepOffThePE).Get(c) }

func sleepOffThePE() bool {
	time.Sleep(time.Hour)
	return true
}

// Block keeps its PE until the test removes a file, and then ends the job.
func (*Cell) Block(c *chare.Ctx, gate string) {
	fmt.Println("blocked")
	for _, err := os.Stat(gate); err == nil; _, err = os.Stat(gate) {
		spin()
	}
	fmt.Println("went on")
	c.Exit(0)
}

var sink int

func spin() {
	for i := range 1_000_000 {
		sink += i
	}
}

// stuck leaves PE 0 with a held message and two waiting methods, and PE 1 in a
// long method.
func stuck(c *chare.Ctx) error {
	all := chare.NewArray(c, chare.Shape{2}, (*Cell).Init, chare.None{})
	for range ticks {
		chare.Broadcast(c, all, (*Cell).Tick, chare.None{})
	}
	chare.Call(c, all.At(0), (*Cell).Warm, chare.None{}).Get(c)
	chare.Send(c, all.At(0), (*Cell).Never, chare.None{})
	chare.WaitQuiescence(c)
	chare.Send(c, all.At(0), (*Cell).Wait, chare.None{})
	chare.Call(c, all.At(0), (*Cell).Warm, chare.None{}).Get(c)
	chare.Send(c, all.At(1), (*Cell).Block, os.Args[1])
	chare.NewFuture[int](c).Get(c)
	return nil
}

// A gate holds the stuck program until it opens.
type gate string

func newGate(t *testing.T) gate { return gate(t.TempDir()) }

func (g gate) open(t *testing.T, job interface{ Wait() jobtest.Result }) jobtest.Result {
	t.Helper()
	if err := os.Remove(string(g)); err != nil {
		t.Fatal(err)
	}
	r := job.Wait()
	if !strings.Contains(r.OK(t), "went on") {
		t.Errorf("the job did not go on:\n%v", r)
	}
	return r
}

func startStuck(t *testing.T, args ...string) (*jobtest.Running, gate) {
	g := newGate(t)
	job := jobtest.Start(t, jobtest.Job{Program: "stuck", Args: append(args, "+p2", string(g))})
	job.Await(1, "^blocked$")
	return job, g
}

var client = http.Client{Transport: &http.Transport{}, Timeout: time.Minute} // without a proxy

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := client.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v: %s", url, response.Status, err, body)
	}
	return string(body)
}

var sampleLine = regexp.MustCompile(`^(([a-z_]+)(?:\{[a-z]+="(?:[^"\\\n]|\\["\\n])*"\})?) ([0-9.]+)\n$`)

// parseMetrics checks the format, and returns the values by name and label.
func parseMetrics(t *testing.T, text string) map[string]float64 {
	t.Helper()
	values, declared := map[string]float64{}, ""
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); words[0] == "#" {
			declared = words[2]
			continue
		}
		m := sampleLine.FindStringSubmatch(line)
		if m == nil || m[2] != declared {
			t.Fatalf("bad line %q under %s", line, declared)
		} else if _, twice := values[m[1]]; twice {
			t.Fatalf("%s is there twice", m[1])
		}
		values[m[1]], _ = strconv.ParseFloat(m[3], 64)
	}
	return values
}

func monitors(job *jobtest.Running) (urls [2]string) {
	for _, m := range job.Await(2, `process (\d) on \S+ is monitored at (http://127\.0\.0\.1:\d+)/$`) {
		urls[m[1][0]-'0'] = m[2]
	}
	return urls
}

func TestCountersAndProfilesOfARunningJob(t *testing.T) {
	job, gate := startStuck(t, "+monitor", "0")
	urls := monitors(job)
	waiting, blocked := parseMetrics(t, get(t, urls[0]+"/metrics")), parseMetrics(t, get(t, urls[1]+"/metrics"))
	later := parseMetrics(t, get(t, urls[1]+"/metrics"))
	const tick, block = `charmgo_entry_runs_total{entry="Cell.Tick"}`, `charmgo_entry_seconds_total{entry="Cell.Block"}`
	if waiting[tick] != ticks || blocked[tick] != ticks || waiting[`charmgo_pe_messages_sent_total{pe="0"}`] < ticks ||
		blocked[`charmgo_pe_messages_received_total{pe="1"}`] < ticks ||
		waiting[`charmgo_machine{name="messages.sent"}`] == 0 || waiting["go_goroutines"] == 0 {
		t.Errorf("process 0 has %v\nprocess 1 has %v", waiting, blocked)
	}
	for _, name := range []string{block, `charmgo_pe_running_seconds{pe="1"}`, `charmgo_pe_busy_seconds_total{pe="1"}`} {
		if blocked[name] <= 0 || later[name] <= blocked[name] {
			t.Errorf("during a long method, %s went from %v to %v", name, blocked[name], later[name])
		}
	}

	for function, want := range map[string]struct {
		pe    int
		entry string
	}{
		"(*Cell).Block": {1, "Cell.Block"}, "(*Cell).Wait": {0, "Cell.Wait"}, "sleepOffThePE": {0, "Cell.Wait"}, "stuck": {0, "the body"},
	} {
		labels := fmt.Sprintf(`# labels: {"entry":%q, "pe":"%d"}`, want.entry, want.pe)
		pattern := regexp.MustCompile(regexp.QuoteMeta(labels) + `\n(#.*\n)*#.*_test\.` + regexp.QuoteMeta(function))
		eventually(t, function+" with "+labels, func() bool {
			return pattern.MatchString(get(t, urls[want.pe]+"/debug/pprof/goroutine?debug=1"))
		})
	}
	// A function's name has "(*Cell).Block", so this text can only be a sample's label.
	eventually(t, "a CPU sample labelled Cell.Block", func() bool {
		return strings.Contains(gunzip(t, get(t, urls[1]+"/debug/pprof/profile?seconds=0.1")), "Cell.Block")
	})
	gate.open(t, job)
}

func gunzip(t *testing.T, packed string) string {
	t.Helper()
	r, err := gzip.NewReader(strings.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw", what)
		}
	}
}

// neighbours listens on two ports in a row.
func neighbours(t *testing.T) (port int, pair [2]net.Listener) {
	for range 100 {
		var err error
		if pair[0], err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			t.Fatal(err)
		}
		port = pair[0].Addr().(*net.TCPAddr).Port
		if pair[1], err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+1)); err == nil {
			return port, pair
		}
		pair[0].Close()
	}
	t.Fatal("no two free ports in a row")
	return
}

// The second process finds the port after the given one taken, which shows both
// that it wanted that one and what it then says.
func TestEachProcessTakesTheNextPort(t *testing.T) {
	port, pair := neighbours(t)
	defer pair[1].Close()
	pair[0].Close()
	r := jobtest.Run(t, jobtest.Job{Program: "stuck", Args: []string{"+p2", "+monitor", strconv.Itoa(port), "none"}})
	r.Fails(t, fmt.Sprintf("+monitor: listen tcp 127.0.0.1:%d", port+1))
}

func TestBadAddresses(t *testing.T) {
	for _, address := range []string{"localhost", "70000", "-1", "::1", "a:b:c", "http://localhost:80"} {
		err := chare.Run(chare.Config{Args: []string{"+monitor", address}}, func(*chare.Ctx) error { return nil })
		if err == nil || !strings.Contains(err.Error(), "want a port") {
			t.Errorf("+monitor %s: %v", address, err)
		}
	}
}

// Without net/http there is also no default mux to register on.
func TestApplicationsLinkNeitherHTTPNorTheReport(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../../../chare", "../../../runtime").Output()
	if deps := string(out); err != nil || !strings.Contains(deps, "internal/observe/monitor\n") {
		t.Fatalf("go list: %v\n%s", err, deps)
	} else if heavy := regexp.MustCompile(`(?m)^net/http.*|.*internal/observe/report$`).FindAllString(deps, -1); heavy != nil {
		t.Errorf("applications import %v", heavy)
	}
}

func TestALongMethodGetsOneWarning(t *testing.T) {
	job, gate := startStuck(t, "+warn-after", "20ms")
	job.Await(1, `Cell\.Block has kept its PE for over 20ms.* pe=1$`)
	time.Sleep(200 * time.Millisecond) // room for more
	if stderr := gate.open(t, job).Stderr; strings.Count(stderr, "Cell.Block") != 1 {
		t.Errorf("want one warning:\n%s", stderr)
	}
}

func TestTheWarningCanBeTurnedOff(t *testing.T) {
	job, gate := startStuck(t, "+warn-after", "0")
	time.Sleep(50 * time.Millisecond)
	if stderr := gate.open(t, job).Stderr; stderr != "" {
		t.Errorf("want no warning:\n%s", stderr)
	}
}
