package jobtest

import (
	"cmp"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Watch collects the output and the exit code of something that runs. Its
// methods fail the test when the time is up, so call them on its goroutine.
type Watch struct {
	t              testing.TB
	deadline       time.Time
	stdout, stderr buffer
	done           chan struct{}
	code           int
}

func newWatch(t testing.TB, timeout time.Duration) *Watch {
	return &Watch{t: t, deadline: time.Now().Add(cmp.Or(timeout, 2*time.Minute)), done: make(chan struct{})}
}

// Command starts cmd, such as a program without a launcher or a real charmrun,
// and kills it when the test ends. It has a minute.
func Command(t testing.TB, cmd *exec.Cmd) *Watch {
	t.Helper()
	w := newWatch(t, time.Minute)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &w.stdout, &w.stderr, 5*time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	w.follow(func() int {
		_ = cmd.Wait() // the code tells
		return cmd.ProcessState.ExitCode()
	}, func() { _ = cmd.Process.Kill() })
	return w
}

func (w *Watch) follow(wait func() int, end func()) {
	go func() {
		w.code = wait()
		close(w.done)
	}()
	w.t.Cleanup(func() {
		end()
		<-w.done
	})
}

// Wait returns at the end.
func (w *Watch) Wait() Result {
	w.t.Helper()
	select {
	case <-w.done:
	case <-time.After(time.Until(w.deadline)):
		w.t.Fatalf("the job hangs\nstdout:\n%s\nstderr:\n%s", &w.stdout, &w.stderr)
	}
	return Result{w.stdout.String(), w.stderr.String(), w.code}
}

// Await returns the submatches of the first n matches of a regular expression in
// stdout, then stderr, once there are so many.
func (w *Watch) Await(n int, pattern string) [][]string {
	w.t.Helper()
	re := regexp.MustCompile("(?m)" + pattern)
	for over := false; ; {
		output := w.stdout.String() + "\n" + w.stderr.String()
		if matches := re.FindAllStringSubmatch(output, n); len(matches) == n {
			return matches
		} else if over {
			w.t.Fatalf("the output never had %d of %q:\n%s", n, pattern, output)
		}
		select {
		case <-w.done:
			over = true
		case <-time.After(2 * time.Millisecond):
			over = time.Now().After(w.deadline)
		}
	}
}

// Count returns how often a regular expression has matched stdout and stderr so far.
func (w *Watch) Count(pattern string) int {
	return len(regexp.MustCompile("(?m)"+pattern).FindAllString(w.stdout.String()+"\n"+w.stderr.String(), -1))
}

type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
