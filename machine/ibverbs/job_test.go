//go:build ibverbs

package ibverbs_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine/ibverbs"
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){"flood": func() { chare.Main(flood) }})
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// A Flooder sends every other a message of each size in each round, and checks
// what it gets.
type Flooder struct {
	setup       Setup
	round, seen int
}

type Setup struct {
	Rounds int
	Done   chare.Callback[int]
}

type Load struct {
	Round int
	Data  []byte
}

var sizes = []int{0, 8, 300, 5000, 12_000, 40_000, 150_000}

func init() {
	chare.Entry((*Flooder).Init)
	chare.Entry((*Flooder).Take).WhenTag(func(f *Flooder) int { return f.round }, func(l Load) int { return l.Round })
}

func (f *Flooder) Init(c *chare.Ctx, s Setup) {
	f.setup = s
	f.send(c)
}

// batch is small at first, so that peers become busy enough for a ring.
func (f *Flooder) batch() []int {
	if f.round < f.setup.Rounds-3 {
		return sizes[1:2]
	}
	return sizes
}

func (f *Flooder) send(c *chare.Ctx) {
	for pe := range c.NumPEs() {
		for _, size := range f.batch() {
			chare.Send(c, chare.GroupOf[Flooder](c).At(pe), (*Flooder).Take, Load{f.round, testnet.Pattern(size, f.round)})
		}
	}
}

func (f *Flooder) Take(c *chare.Ctx, l Load) {
	if !bytes.Equal(l.Data, testnet.Pattern(len(l.Data), l.Round)) {
		c.Abort(errors.New("wrong bytes"))
	}
	if f.seen++; f.seen < c.NumPEs()*len(f.batch()) {
		return
	}
	if f.round++; f.round == 1 {
		fmt.Println("running", c.PE(), os.Getpid())
	}
	if f.seen = 0; f.round < f.setup.Rounds {
		f.send(c)
		return
	}
	chare.Contribute(c, 1, chare.Sum[int](), f.setup.Done)
}

func flood(c *chare.Ctx) error {
	rounds, err := strconv.Atoi(os.Args[1])
	if err != nil {
		return err
	}
	done := chare.NewFuture[int](c)
	chare.NewGroup(c, (*Flooder).Init, Setup{rounds, done.Callback()})
	fmt.Println("finished", done.Get(c))
	return nil
}

// start runs the flood. Each process is started by the shell command wrapper, if
// there is one.
func start(t *testing.T, args, wrapper string) *jobtest.Running {
	t.Helper()
	ibverbs.NeedGuest(t)
	job := jobtest.Job{Program: "flood", Args: strings.Fields(args)}
	if wrapper != "" {
		script := filepath.Join(t.TempDir(), "wrapper")
		if err := os.WriteFile(script, []byte("#!/bin/sh -e\n"+wrapper+` "$@"`+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
		job.Args = append(job.Args, "++runscript", script)
	}
	return jobtest.Start(t, job)
}

func finished(t *testing.T, job *jobtest.Running) jobtest.Result {
	t.Helper()
	r := job.Wait()
	if !strings.Contains(r.OK(t), "finished") {
		t.Fatalf("no answer: %v", r)
	}
	return r
}

// stat sums a counter of +stats over the processes.
func stat(r jobtest.Result, group, name string) (sum int) {
	for _, m := range regexp.MustCompile(`process \d+: `+group+`:.* `+name+`=(\d+)`).FindAllStringSubmatch(r.Stderr, -1) {
		n, _ := strconv.Atoi(m[1])
		sum += n
	}
	return sum
}

func TestStarvedFloodUsesEveryProtocol(t *testing.T) {
	for _, rendezvous := range []string{"read", "write"} {
		r := finished(t, start(t, "30 +p4 +transport ibverbs +tokens 8 +receives 8 +max-receives 8 +checksum +stats +rendezvous "+rendezvous, ""))
		for _, counter := range [][2]string{{"ring", "received"}, {"packets", "received"}, {"large", rendezvous}, {"ibverbs", "inline-requests"}} {
			if stat(r, counter[0], counter[1]) == 0 {
				t.Errorf("%v is 0: %v", counter, r)
			}
		}
		if stat(r, "tokens", "peak") > 4*8 || stat(r, "receives", "buffers") != 4*8 || stat(r, "ibverbs", "queue-pairs") != 4*3 {
			t.Errorf("want 8 tokens, 8 receives and 3 queue pairs a process: %v", r)
		}
	}
}

func TestFewQueuePairsLoseNothing(t *testing.T) {
	r := finished(t, start(t, "8 +p5 +transport ibverbs +ibv-queue-pairs 2 +ring-after 2 +checksum +stats", ""))
	if stat(r, "ibverbs", "queue-pairs") != 5*2 || stat(r, "ibverbs", "queue-pairs-reopened") == 0 || stat(r, "ring", "received") == 0 {
		t.Errorf("want 2 queue pairs a process, opened again, and rings across them: %v", r)
	}
}

func TestProcessesShareOutTheAdapters(t *testing.T) {
	ibverbs.JoinedAdapters(t)
	r := finished(t, start(t, "3 +p3 +transport ibverbs +log-level debug", ""))
	for adapter, want := range map[string]int{"near0": 2, "near1": 1} {
		if got := len(regexp.MustCompile(`opened ibverbs.*`+adapter+` port`).FindAllString(r.Stderr, -1)); got != want {
			t.Errorf("%d processes use %s, want %d: %v", got, adapter, want, r)
		}
	}
	if !regexp.MustCompile(`cpus=\[("[\d-]+",?){3}\]`).MatchString(r.Stderr) || strings.Contains(r.Stderr, "not every adapter") {
		t.Errorf("want the choice made by the CPUs of three processes, and no warning: %v", r)
	}
}

func TestAJobStripes(t *testing.T) {
	ibverbs.SpareAdapter(t)("up")
	r := finished(t, start(t, "1 +p3 +transport ibverbs", ""))
	if strings.Count(r.Stderr, "not every adapter is used: give +ibv-device rxe0,rxe9 ") != 1 {
		t.Errorf("want one warning of the adapter on another network: %v", r)
	}
	r = finished(t, start(t, "3 +p2 +transport ibverbs +ibv-stripe +checksum +stats", ""))
	if stat(r, "ibverbs", "queue-pairs") != 2*2 { // what is striped depends on when the second is ready
		t.Errorf("want a connection on each adapter: %v", r)
	}
}

// apart gives a process a host name of its own, so that shm does not reach it.
const apart = `exec unshare --uts sh -c 'hostname host$$ && exec "$@"' sh`

func TestAutoPrefersVerbsBetweenHosts(t *testing.T) {
	r := finished(t, start(t, "1 +p2 +stats", apart))
	if stat(r, "ibverbs", "work-requests") == 0 || strings.Contains(r.Stderr, "tcp:") {
		t.Errorf("want verbs, not TCP: %v", r)
	}
}

// withoutAdapters hides the adapters from a process.
const withoutAdapters = `exec unshare --mount sh -c 'mount -t tmpfs none /sys/class/infiniband && exec "$@"' sh`

func TestNoDevice(t *testing.T) {
	start(t, "1 +p2 +transport ibverbs", withoutAdapters).Wait().Fails(t, "no RDMA adapter", "+transport tcp")
	if r := finished(t, start(t, "1 +p2", withoutAdapters)); r.Stderr != "" {
		t.Errorf("auto has something to say of a host without adapters: %v", r)
	}
}

func TestPortDown(t *testing.T) {
	ibverbs.SpareAdapter(t)
	start(t, "1 +p2 +transport ibverbs +ibv-device rxe9", "").Wait().Fails(t, "rxe9 port 1 is down", "bring its network interface up")
	r := finished(t, start(t, "1 +p3 +ibv-device rxe9 +stats", apart))
	if !strings.Contains(r.Stderr, "tcp:") || strings.Count(r.Stderr, "falling back to TCP") != 1 || !strings.Contains(r.Stderr, "rxe9 port 1 is down") {
		t.Errorf("want TCP, and one warning that gives the cause: %v", r)
	}
}

const forever = "1000000000"

func TestLinkLossEndsTheJob(t *testing.T) {
	setLink := ibverbs.SpareAdapter(t)
	setLink("up")
	job := start(t, forever+" +p2 +transport ibverbs +ibv-device rxe9 +ibv-timeout 16", "")
	job.Await(2, "^running")
	setLink("down")
	job.Wait().Fails(t, "asynchronous verbs event", "port error", "lost process", "completion status")
}

func TestKilledPeerEndsTheJob(t *testing.T) {
	job := start(t, forever+" +p3 +transport ibverbs", "")
	pid, _ := strconv.Atoi(job.Await(1, `^running 2 (\d+)`)[0][1])
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	job.Wait().Fails(t, "process 2")
}

func TestLowMemlock(t *testing.T) {
	// Root ignores the limit while it has CAP_IPC_LOCK, which in a container it lacks.
	for name, drop := range map[string]string{
		"user":           "exec setpriv --reuid 65534 --regid 65534 --clear-groups",
		"container root": "exec setpriv --bounding-set -ipc_lock",
	} {
		t.Run(name, func(t *testing.T) {
			r := finished(t, start(t, "5 +p2 +transport ibverbs +stats", "ulimit -l 64; "+drop))
			if stat(r, "pool", "refused") == 0 || !strings.Contains(r.Stderr, "ulimit -l") {
				t.Errorf("want large messages in packets, and a warning: %v", r)
			}
			r = finished(t, start(t, "5 +p2 +transport ibverbs +stats", "ulimit -l 8192; "+drop))
			if stat(r, "large", "read") == 0 {
				t.Errorf("want rendezvous under the usual limit: %v", r)
			}
			r = start(t, "1 +p2 +transport ibverbs", "ulimit -l 4; "+drop).Wait()
			if r.Fails(t, "ulimit -l"); !regexp.MustCompile(`limit is 4 KiB.* needs? .*\d+ KiB`).MatchString(r.Stderr) {
				t.Errorf("want the limit and the need: %v", r)
			}
		})
	}
}
