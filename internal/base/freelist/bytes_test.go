package freelist

import (
	"bytes"
	"testing"
)

func TestBytesReusesOnlyMemoryThatSuits(t *testing.T) {
	for _, test := range []struct {
		kept   []byte
		n      int
		reused bool
	}{
		{make([]byte, 100), 100, true},
		{make([]byte, 100), 1, true},
		{make([]byte, 100), 101, false},
		{make([]byte, 10*slack), slack, false},
		{make([]byte, 100)[1:], 10, false},
		{make([]byte, keptBytes+1), keptBytes, false},
	} {
		var l Bytes
		l.Put(test.kept)
		want := bytes.Repeat([]byte{7}, test.n)
		got := l.Clone(want)
		if reused := &got[0] == &test.kept[0]; reused != test.reused || !bytes.Equal(got, want) {
			t.Errorf("%d bytes after %d were kept: reused is %v, and %d are right", test.n, len(test.kept), reused, bytes.Count(got, []byte{7}))
		}
		if again := l.Take(test.n); len(again) != test.n || &again[0] == &got[0] {
			t.Errorf("%d bytes were given out twice, or as %d", test.n, len(again))
		}
	}
}
