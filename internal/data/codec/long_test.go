//go:build long

package codec

import "testing"

// Package chare sends a value of this size. Behind a pointer it is encoded
// otherwise, and a whole job would need 20 GiB.
func TestSliceAbove4GiBBehindAPointer(t *testing.T) {
	const n = 1<<32 + 5
	data := make([]byte, n)
	data[0], data[1<<31], data[n-1] = 1, 2, 3
	var m *message
	if err := Decode(For[*message](), must(Append(For[*message](), make([]byte, 0, n+100), new(&message{1, data}))), &m, false); err != nil {
		t.Fatal(err)
	}
	if got := m.data; len(got) != n || got[0] != 1 || got[1<<31] != 2 || got[n-1] != 3 {
		t.Errorf("got %d bytes, or the wrong ones", len(got))
	}
}
