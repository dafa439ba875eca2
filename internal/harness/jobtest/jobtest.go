// Package jobtest runs jobs from tests, in real processes under charmrun's own
// code. The program is a function of the test binary, which starts itself again:
//
//	func TestMain(m *testing.M) {
//		jobtest.Dispatch(map[string]func(){"ring": main})
//		os.Exit(m.Run())
//	}
//
//	func TestRing(t *testing.T) {
//		for _, transport := range jobtest.Transports() {
//			out := jobtest.Run(t, jobtest.Job{Program: "ring", Args: []string{"+p4", "+transport", transport}}).OK(t)
//			...
//		}
//	}
package jobtest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch"
)

// EnvProgram names the function that Dispatch runs.
const EnvProgram = "CHARMGO_TEST_PROGRAM"

// Tests read their jobs' stderr, and must pass in a container with fewer CPUs than they have PEs.
func init() { _ = os.Setenv("CHARMGO_OVERSUBSCRIBE", "1") }

// Dispatch must come first in TestMain. In a process of a job it runs the job's
// program, with the job's arguments in os.Args, and exits. Otherwise it returns.
func Dispatch(programs map[string]func()) {
	name := os.Getenv(EnvProgram)
	if name == "" {
		return
	}
	program := programs[name]
	if program == nil {
		fmt.Fprintf(os.Stderr, "jobtest: Dispatch has no program %q\n", name)
		os.Exit(2)
	}
	program()
	os.Exit(0)
}

// Transports returns the values of +transport that tests should cover: those in
// CHARMGO_TEST_TRANSPORTS, separated by commas, or all of the default build.
func Transports() []string {
	if list := os.Getenv("CHARMGO_TEST_TRANSPORTS"); list != "" {
		return strings.Split(list, ",")
	}
	if runtime.GOOS == "linux" {
		return []string{"shm", "tcp"}
	}
	return []string{"tcp"}
}

// A Job is one run of charmrun.
type Job struct {
	Program string   // a name given to Dispatch, or
	Binary  string   // a path, as from Build
	Hosts   string   // a host file; by default the job runs on this host
	Args    []string // options and the program's arguments, as typed to charmrun
	Env     []string // NAME=VALUE
	Stdin   string
	Timeout time.Duration // after which the test fails; by default two minutes

	// WithShm lets ucx or ofi leave to shm the pairs that it reaches, as they do for
	// users. Otherwise the library must carry everything, or the test fails.
	WithShm bool
}

// A Result is what a job left.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\nstdout:\n%s\nstderr:\n%s", r.Code, r.Stdout, r.Stderr)
}

// OK fails the test unless the code is 0, and returns the standard output.
func (r Result) OK(t testing.TB) string {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("the job failed: %v", r)
	}
	return r.Stdout
}

// Fails fails the test unless the code is not 0 and stderr has every text.
func (r Result) Fails(t testing.TB, texts ...string) {
	t.Helper()
	if r.Code == 0 {
		t.Fatalf("the job should have failed: %v", r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stderr, text) {
			t.Fatalf("stderr lacks %q: %v", text, r)
		}
	}
}

// Layouts returns the options of the layouts that a suite should pass in. Over shm
// one has two PEs, since the runtime takes some short ways only with a CPU for each.
func Layouts(transport string) []string {
	if transport == "shm" {
		return []string{"+p2", "+p3", "+p4 ++ppn 2"}
	}
	return []string{"+p3", "+p4 ++ppn 2"}
}

// Run runs a job to its end.
func Run(t testing.TB, job Job) Result {
	t.Helper()
	return Start(t, job).Wait()
}

// A Running job can be steered through its Launch: Dump, Stop, Resize, Interrupt.
type Running struct {
	*launch.Launch
	*Watch
	library library
}

// Start starts a job, which ends with the test at the latest.
func Start(t testing.TB, job Job) *Running {
	t.Helper()
	args := []string{"++local"}
	if job.Hosts != "" {
		args = []string{"++nodelist", job.Hosts}
	}
	if emulator := os.Getenv("CHARMGO_TEST_EMULATOR"); emulator != "" { // the kernel cannot start another processor's binary
		args = append(args, "++runscript", emulator)
	}
	for _, pair := range append(Env(job.Program), job.Env...) {
		args = append(args, "++env", pair)
	}
	lib := libraryOf(job)
	opts, rest, err := options.ParseLauncher(slices.Concat(args, lib.options(), job.Args))
	if err != nil {
		t.Fatal(err)
	}
	var stdin *os.File
	if job.Stdin != "" {
		stdin = fileWith(t, job.Stdin)
	}
	w := newWatch(t, job.Timeout)
	l := launch.Start(launch.Job{Options: opts, Program: cmp.Or(job.Binary, Self(t)), Args: rest, Stdin: stdin, Stdout: &w.stdout, Stderr: &w.stderr})
	w.follow(l.Wait, func() { l.Interrupt(1, "the test is over") })
	return &Running{l, w, lib}
}

// Wait returns when the job has ended.
func (r *Running) Wait() Result {
	r.t.Helper()
	result, err := r.library.verify(r.Watch.Wait())
	if err != nil {
		r.t.Errorf("%v: %v", err, result)
	}
	return result
}

// Self returns the path of the test binary.
func Self(t testing.TB) string {
	t.Helper()
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Env returns the variables that make Self run a program given to Dispatch.
func Env(program string) []string {
	// The race detector would wait a second at each exit.
	return []string{EnvProgram + "=" + program, "GORACE=" + strings.TrimSpace("atexit_sleep_ms=0 "+os.Getenv("GORACE"))}
}

// Build builds a main package, with the flags of go build, and returns the
// binary. It needs the go command, which Dispatch does not.
func Build(t testing.TB, pkg string, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "program.exe")
	args := append(append([]string{"build", "-o", binary}, flags...), pkg)
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		t.Fatalf("go build %s: %v\n%s", pkg, err, out)
	}
	return binary
}

func fileWith(t testing.TB, text string) *os.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "stdin")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}
