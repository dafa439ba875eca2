package jobtest

import (
	"slices"
	"testing"
)

func TestALibraryMustCarryEverything(t *testing.T) {
	const (
		talked = "stats: process 1: messages: sent=1 connections=1\n"
		byUCX  = "stats: process 1: ucx: connections=1 operations=70\n"
		byShm  = "stats: process 1: shm: wakeups=0\n"
	)
	ucx := libraryOf(Job{Args: []string{"+transport=ucx"}})
	if !slices.Contains(ucx.options(), "+no-shm") {
		t.Errorf("the options are %q", ucx.options())
	}
	if r, err := ucx.verify(Result{Stderr: talked + "own\n" + byUCX}); err != nil || r.Stderr != "own\n" {
		t.Errorf("got %v and %v", r, err)
	}
	for _, stats := range []string{talked, talked + byShm, talked + byShm + byUCX} {
		if _, err := ucx.verify(Result{Stderr: stats}); err == nil {
			t.Errorf("this passes:\n%s", stats)
		}
	}
}
