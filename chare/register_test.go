package chare_test

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

type registrant struct{ n int }

// It is a program of its own, since what it registers stays. It counts bytes, which do not depend
// on the machine's load.
func init() {
	programs["register"] = func() {
		for name, register := range map[string]func(n int){
			"Entry and To": func(n int) {
				entry := func(r *registrant, _ *ctx, _ none) { r.n = n }
				chare.Entry(entry)
				chare.To(chare.Proxy[registrant]{}, entry)
			},
			"Callable":     func(n int) { chare.Callable(func(*registrant, *ctx, none) int { return n }) },
			"NewReducer":   func(n int) { chare.NewReducer(func(a, b int) int { return (a + b) % n }) },
			"NewReadonly":  func(int) { chare.NewReadonly[int]() },
			"NewPlacement": func(n int) { chare.NewPlacement(func(chare.Index, chare.Shape, int) int { return n }) },
		} {
			const count, limit = 2000, 16 << 10 // about two words for each earlier one
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for n := range count {
				register(n)
			}
			runtime.ReadMemStats(&after)
			if each := (after.TotalAlloc - before.TotalAlloc) / count; each > limit+poolLoss {
				fmt.Printf("%s takes %d bytes each time\n", name, each)
			}
		}
	}
}

func TestRegisteringDoesNotGetDearer(t *testing.T) {
	cmd := exec.Command(jobtest.Self(t))
	cmd.Env = append(os.Environ(), jobtest.Env("register")...)
	if got := jobtest.Command(t, cmd).Wait().OK(t); got != "" {
		t.Error(got)
	}
}
