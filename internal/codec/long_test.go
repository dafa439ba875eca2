//go:build long

package codec

import (
	"runtime/debug"
	"testing"
)

func TestSliceAbove4GiB(t *testing.T) {
	const n = 1<<32 + 5
	data := make([]byte, n)
	data[0], data[1<<31], data[n-1] = 1, 2, 3
	check := func(got []byte) {
		if len(got) != n || got[0] != 1 || got[1<<31] != 2 || got[n-1] != 3 {
			t.Errorf("got %d bytes, or the wrong ones", len(got))
		}
		debug.FreeOSMemory()
	}
	buf := make([]byte, 0, n+100)
	var direct message
	if err := Decode(For[message](), must(Append(For[message](), buf, &message{1, data})), &direct, true); err != nil {
		t.Fatal(err)
	}
	check(direct.data)
	var graph *message
	if err := Decode(For[*message](), must(Append(For[*message](), buf, new(&message{1, data}))), &graph, false); err != nil {
		t.Fatal(err)
	}
	check(graph.data)
}
