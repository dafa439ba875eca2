//go:build unix

package launch_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

var binDir string

// runTests is replaced by the cluster tests, which need namespaces first.
var runTests = func(m *testing.M) int { return m.Run() }

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "launch-test-"); err != nil {
		panic(err)
	}
	own := binDir
	code := runTests(m)
	_ = os.RemoveAll(own)
	os.Exit(code)
}

var buildAll = sync.OnceValue(func() error {
	if out, err := exec.Command("go", append([]string{"build", "-o", binDir}, packages...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
})

var packages = []string{"../../charmrun", "./testdata/probe", "./testdata/app"}

// bin returns the path of one of the packages' binaries.
func bin(t testing.TB, name string) string {
	t.Helper()
	if err := buildAll(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(binDir, name)
}

// probe runs the launcher inside the test, where the race detector sees it.
func probe(t *testing.T, args ...string) *jobtest.Running {
	t.Helper()
	return jobtest.Start(t, jobtest.Job{Binary: bin(t, "probe"), Args: args})
}

// A command is a real charmrun, or another command, in a folder of its own.
type command struct {
	*exec.Cmd
	*jobtest.Watch
}

func (c command) wait() jobtest.Result { return c.Watch.Wait() }

func (c command) signal(sig os.Signal) { _ = c.Process.Signal(sig) }

func start(t testing.TB, cmd *exec.Cmd) command {
	t.Helper()
	if cmd.Dir == "" {
		cmd.Dir = t.TempDir()
	}
	return command{cmd, jobtest.Command(t, cmd)}
}

func charmrun(t *testing.T, args ...string) command {
	t.Helper()
	return start(t, exec.Command(bin(t, "charmrun"), append([]string{"++local"}, args...)...))
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantLines(t *testing.T, output string, want ...string) {
	t.Helper()
	got := strings.Split(strings.TrimSuffix(output, "\n"), "\n")
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("got:\n%s\nwant, in any order:\n%s", output, strings.Join(want, "\n"))
	}
}

// pids waits for n lines "pid P ..." and returns each P.
func pids(w *jobtest.Watch, n int, rest string) (all []int) {
	for _, m := range w.Await(n, `^pid (\d+)`+rest) {
		pid, _ := strconv.Atoi(m[1])
		all = append(all, pid)
	}
	return all
}

func kill(t testing.TB, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(25 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting until", what)
		}
	}
}

func wantNoSurvivor(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		eventually(t, fmt.Sprint("process ", pid, " ends"), func() bool {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

// awkward arguments are those that a shell or a launcher might act on.
var awkward = []string{"two words", "", `"`, "it's", "$HOME", "`id`", "a;b", "line\nbreak\n", `back\slash`, "*", "!x", ":", "--mca", "+5", "é", "%s"}
