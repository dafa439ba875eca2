//go:build ibverbs && linux

// Package twohosts_test runs jobs across two Soft-RoCE guests:
//
//	go test -tags ibverbs -exec "$PWD/scripts/softroce-run --pair" ./internal/transport/twohosts
package twohosts_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){"cells": program})
	os.Exit(m.Run())
}

var hosts = []string{"first", "second"}

// shell runs a script on a host, and returns its output.
func shell(t *testing.T, host, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	if host != hosts[0] {
		cmd = exec.Command("ssh", host, "sh", "-e")
		cmd.Stdin = strings.NewReader(script)
	}
	return jobtest.Command(t, cmd).Wait().OK(t)
}

func start(t *testing.T, args string) *jobtest.Running {
	return jobtest.Start(t, jobtest.Job{
		Program: "cells", Hosts: os.Getenv("SOFTROCE_HOSTS"), Args: strings.Fields(args), Timeout: 4 * time.Minute,
	})
}

// total adds up a counter of +stats over the processes.
func total(stats, group, name string) (sum int) {
	for _, match := range regexp.MustCompile(`process \d+: `+group+`:.* `+name+`=(\d+)`).FindAllStringSubmatch(stats, -1) {
		n, _ := strconv.Atoi(match[1])
		sum += n
	}
	return sum
}

// wantLosses checks that a host has dropped packets, and that its adapter has missed some of the other's.
func wantLosses(t *testing.T, host string) {
	out := strings.NewReader(shell(t, host, `tc -s -j qdisc show dev net0; tc qdisc del dev net0 root
		cd /sys/class/infiniband/rxe0/ports/1/hw_counters; cat rcvd_pkts out_of_seq_request`))
	var queues [1]struct{ Drops int }
	var received, gaps int
	values := json.NewDecoder(out)
	for _, v := range []any{&queues, &received, &gaps} {
		if err := values.Decode(v); err != nil {
			t.Fatal(err)
		}
	}
	t.Logf("%s dropped %d packets; its adapter received %d, and saw %d gaps", host, queues[0].Drops, received, gaps)
	if queues[0].Drops == 0 || gaps == 0 {
		t.Errorf("%s has had no loss to recover from", host)
	}
}

func TestAKilledJobRestartsWhilePacketsAreDropped(t *testing.T) {
	// Nowhere else may the test change the network.
	if os.Getenv("SOFTROCE_HOSTS") == "" {
		if os.Getenv("CI") != "" {
			t.Fatal("CI must run this under scripts/softroce-run --pair")
		}
		t.Skip("needs scripts/softroce-run --pair")
	}
	for _, host := range hosts {
		shell(t, host, "tc qdisc add dev net0 root netem loss 2%")
		defer wantLosses(t, host)
	}
	folder := filepath.Join(os.Getenv("SOFTROCE_SHARED"), "checkpoint")

	job := start(t, "+p2 +transport ibverbs -save "+folder)
	pid := job.Await(1, `^pid (\d+) on second$`)[0][1]
	job.Await(1, "^saved$")
	shell(t, "second", "kill -KILL "+pid)
	job.Wait().Fails(t, "process 1")

	for _, restart := range []struct {
		name, args string
		perHost    int
		used       [][2]string
	}{
		{"as before", "+p2 +transport ibverbs", 1, [][2]string{{"large", "read"}}},
		{"on four processes", "+p4 +rendezvous write", 2, [][2]string{{"large", "write"}}},
		{"with too few queue pairs", "+p4 +transport ibverbs +ibv-queue-pairs 2", 2, [][2]string{{"ibverbs", "queue-pairs-reopened"}}},
	} {
		t.Run(restart.name, func(t *testing.T) {
			job := start(t, restart.args+" +stats +restart "+folder)
			r := job.Wait()
			for _, want := range []string{fmt.Sprintln("begins after step", savedAt), fmt.Sprintln("sums", answer())} {
				if !strings.Contains(r.OK(t), want) {
					t.Errorf("no %q: %v", want, r)
				}
			}
			for _, host := range hosts {
				if got := job.Count(`^pid \d+ on ` + host); got != restart.perHost {
					t.Errorf("%d processes ran on %s, want %d", got, host, restart.perHost)
				}
			}
			for _, counter := range append(restart.used, [2]string{"remote", "native"}, [2]string{"ring", "sent"}) {
				if total(r.Stderr, counter[0], counter[1]) == 0 {
					t.Errorf("the counter %v is 0: %v", counter, r)
				}
			}
			// +stats lists the devices that serve some peer.
			if job.Count(`: ibverbs: .*work-requests=[1-9]`) != 2*restart.perHost || job.Count(`: tcp: `) != 0 {
				t.Errorf("ibverbs did not carry all that went between the hosts: %v", r)
			}
		})
	}
}
