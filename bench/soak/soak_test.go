package main

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){"soak": main, "leaky": leaky})
	os.Exit(m.Run())
}

// leaky loses memory, goroutines and descriptors at each reading.
func leaky() {
	read := quantities[0].read
	quantities[0].read = func() int {
		for range 2 {
			file, _ := os.Open(os.DevNull)
			go func(lost []byte) {
				<-make(chan struct{})
				runtime.KeepAlive(file)
				runtime.KeepAlive(lost)
			}(make([]byte, 1<<20))
		}
		return read()
	}
	main()
}

func TestShortSoak(t *testing.T) {
	out := jobtest.Run(t, jobtest.Job{Program: "soak", Args: []string{"+p3", "-for", "1ms"}}).OK(t)
	if !strings.Contains(out, "right and flat after 320 rounds") {
		t.Error(out)
	}
}

func TestSoakNoticesLeaks(t *testing.T) {
	want := []string{"KiB of live heap\n", "goroutines"}
	if runtime.GOOS != "windows" {
		want = append(want, "descriptors")
	}
	jobtest.Run(t, jobtest.Job{Program: "leaky", Args: []string{"+p1", "-for", "1ms", "-pace", "1us"}}).Fails(t, want...)
}
