package spawn

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

func TestPromptIsShownBeforeItsLineEnds(t *testing.T) {
	r, w := io.Pipe()
	out, _ := NewOutputs(w, io.Discard)
	_, _ = io.WriteString(out.Source(), "name? ")
	got := make([]byte, 6)
	if _, err := io.ReadFull(r, got); err != nil || string(got) != "name? " {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOthersNeverLandInAnOpenLine(t *testing.T) {
	var b bytes.Buffer
	out, _ := NewOutputs(&b, io.Discard)
	long := strings.Repeat("x", maxHeldBytes)
	_, _ = io.WriteString(out.Source(), long) // is never finished
	out.Print("next")
	if b.String() != long+"\nnext\n" {
		t.Errorf("ends with %q", b.String()[maxHeldBytes-2:])
	}
}

func TestWriteErrorsAreKept(t *testing.T) {
	r, w := io.Pipe()
	_ = r.Close()
	out, _ := NewOutputs(w, io.Discard)
	if out.Print("lost"); !errors.Is(out.Err(), io.ErrClosedPipe) {
		t.Errorf("got %v", out.Err())
	}
}
