package pmi

import (
	"maps"
	"strings"
	"testing"
)

// The cluster tests run the client against srun and mpiexec.

func TestReadReply(t *testing.T) {
	want := map[string]string{"cmd": "x", "value": "a;b=c", "": ""}
	for _, wire := range []string{"19    cmd=x;value=a;;b=c;", "    19value=a;;b=c;cmd=x;"} {
		if got, err := readReply(strings.NewReader(wire)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q: got %q, %v", wire, got, err)
		}
	}
	for _, wire := range []string{"", "12", "-1    ", "abcdef", "999999cmd=x;"} {
		if got, err := readReply(strings.NewReader(wire)); err == nil {
			t.Errorf("%q was read as %q", wire, got)
		}
	}
}
