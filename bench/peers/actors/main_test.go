package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// envMain makes the test binary stand in for the program.
const envMain = "CHARMGO_TEST_ACTORS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(envMain) != "" {
		main()
		return
	}
	m.Run()
}

func actors(t *testing.T, args string) (string, error) {
	t.Setenv(envMain, "1")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command(self, strings.Fields(args)...).CombinedOutput()
	return string(out), err
}

func TestEachWorkloadEndsWithItsFigure(t *testing.T) {
	for _, path := range []string{"process", "tcp"} {
		for _, args := range []string{"pingpong 3", "pingpong 2 1048576", "rate 3"} {
			out, err := actors(t, path+" "+args)
			if want := `^` + strings.Fields(args)[0] + ` [0-9.]+ ns/op\n$`; err != nil || !regexp.MustCompile(want).MatchString(out) {
				t.Errorf("%s %s printed %q: %v", path, args, out, err)
			}
		}
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"":                         "usage",
		"shm rate 1":               "usage",
		"process stencil 1":        "usage",
		"process rate 0":           "the count",
		"process pingpong 1 -1":    "the size",
		"tcp pingpong 1 100000000": "the size",
	} {
		if out, err := actors(t, args); err == nil || !strings.Contains(out, want) {
			t.Errorf("%q printed %q: %v", args, out, err)
		}
	}
}
