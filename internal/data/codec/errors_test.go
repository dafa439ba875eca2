package codec

import (
	"context"
	"encoding/csv"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestStandardSentinelsArriveAsThemselves(t *testing.T) {
	staysEqual(t, io.EOF, io.ErrUnexpectedEOF, os.ErrExist, os.ErrDeadlineExceeded, context.Canceled, context.DeadlineExceeded,
		net.ErrClosed, strconv.ErrRange, errors.ErrUnsupported, filepath.SkipDir, error(syscall.EAGAIN))
	for _, got := range copies(t, errors.New("EOF")) {
		if errors.Is(*got, io.EOF) {
			t.Error("an error with the text of io.EOF became it")
		}
	}
}

func TestAnErrorFromTheSystemKeepsItsType(t *testing.T) {
	_, missing := os.Open(filepath.Join(t.TempDir(), "missing"))
	for _, got := range copies(t, missing) {
		if !os.IsNotExist(*got) || !errors.Is(*got, fs.ErrNotExist) || errors.Is(*got, fs.ErrExist) || (*got).Error() != missing.Error() {
			t.Errorf("got %#v", *got)
		}
	}
}

type stepError struct {
	step  int16
	cause error
}

func (e *stepError) Error() string { return fmt.Sprint("step ", e.step, ": ", e.cause) }
func (e *stepError) Unwrap() error { return e.cause }

func TestUnregisteredSentinelsAreKnownToIs(t *testing.T) {
	full, empty := errors.New("full"), errors.New("empty")
	derived := fmt.Errorf("very %w", full)
	sent := errors.Join(&stepError{1, derived}, csv.ErrQuote, hex.InvalidByteError('z'), errors.New(errFirst.Error()))
	for _, once := range copies(t, sent) {
		for _, got := range copies(t, *once) {
			for _, target := range []error{
				full, empty, derived, csv.ErrQuote, csv.ErrBareQuote, hex.InvalidByteError('z'), hex.InvalidByteError('y'),
				errFirst, listError{"full"}, net.UnknownNetworkError("full"), (*stepError)(nil),
			} {
				if is := errors.Is(*got, target); is != errors.Is(sent, target) {
					t.Errorf("errors.Is gives %v for %#v", is, target)
				}
			}
		}
	}
}

func TestUnregisteredTypesAreKnownToAs(t *testing.T) {
	_, parsing := csv.NewReader(strings.NewReader("a\n\"b\"c")).ReadAll()
	sent := fmt.Errorf("%w and %w", &stepError{3, parsing}, hex.InvalidByteError('z'))
	for _, got := range copies(t, sent) {
		step, isStep := errors.AsType[*stepError](*got)
		if !isStep || step.step != 3 {
			t.Fatalf("got %#v", step)
		}
		if line, ok := errors.AsType[*csv.ParseError](step); !ok || line.Line != 2 || !errors.Is(line, csv.ErrQuote) {
			t.Errorf("got %#v", line)
		}
		if b, ok := errors.AsType[hex.InvalidByteError](*got); !ok || b != 'z' {
			t.Errorf("got %v", b)
		}
		if _, ok := errors.AsType[*net.DNSError](*got); ok {
			t.Error("found a type that was not sent")
		}
	}
	for _, got := range copies(t, error(listError{"a", "b"})) {
		if list, ok := errors.AsType[listError](*got); ok {
			t.Errorf("rebuilt %v, whose elements did not travel", list)
		}
	}
}

func TestAChainOfErrorsIsWrittenOnce(t *testing.T) {
	var chain error = silentError{}
	for range 40 {
		chain = &silentWrapper{chain}
	}
	if wire := must(Append(For[error](), nil, &chain)); len(wire) > 41*300 {
		t.Errorf("41 errors take %d bytes", len(wire))
	}
}

type (
	silentError   struct{}
	silentWrapper struct{ inner error }
)

func (silentError) Error() string      { return "" }
func (*silentWrapper) Error() string   { return "" }
func (w *silentWrapper) Unwrap() error { return w.inner }

func TestASentinelMayShareAStandardText(t *testing.T) {
	mine := errors.New(fs.ErrPermission.Error())
	if err := RegisterError(mine); err != nil {
		t.Fatal(err)
	}
	staysEqual(t, mine, fs.ErrPermission)
}
