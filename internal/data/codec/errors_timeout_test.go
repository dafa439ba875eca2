package codec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"testing"
)

type (
	busyError struct{ code int }
	lateError struct{ late bool }
	batch     struct{}
	busyBatch struct{ batch }
	lateBatch struct{ batch }
	netBatch  struct{ lateBatch }
)

func (*busyError) Error() string     { return "busy" }
func (e *busyError) Temporary() bool { return e.code > 0 }
func (lateError) Error() string      { return "late" }
func (e lateError) Timeout() bool    { return e.late }
func (batch) Error() string          { return "batch" }
func (batch) Unwrap() []error        { return []error{io.ErrNoProgress, io.EOF} }
func (busyBatch) Temporary() bool    { return true }
func (lateBatch) Timeout() bool      { return true }
func (netBatch) Temporary() bool     { return false }

func TestAStandInKeepsTimeoutAndTemporary(t *testing.T) {
	answers := func(err error) string {
		var (
			timeout   timeouter
			temporary temporaryer
			network   net.Error
			busy      *busyError
		)
		return fmt.Sprint(err, os.IsTimeout(err), errors.Is(err, io.EOF), errors.As(err, &network),
			errors.As(err, &timeout), timeout != nil && timeout.Timeout(),
			errors.As(err, &temporary), temporary != nil && temporary.Temporary(),
			errors.As(err, &busy) && busy.code == 3)
	}
	for _, sent := range []error{
		errors.New("plain"), &busyError{3}, &busyError{0}, lateError{true}, lateError{false},
		batch{}, busyBatch{}, lateBatch{}, netBatch{},
		&net.DNSError{Err: "slow", IsTimeout: true}, &net.DNSError{Err: "no such host"},
		&url.Error{Op: "Get", Err: context.DeadlineExceeded}, &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded},
		&fs.PathError{Op: "open", Err: lateError{true}}, fmt.Errorf("step: %w", &busyError{3}),
	} {
		for _, once := range copies(t, sent) {
			for _, twice := range copies(t, *once) {
				if got, want := answers(*twice), answers(sent); got != want {
					t.Errorf("%T: got %s, want %s", sent, got, want)
				}
			}
		}
	}
}

type hollowError struct{ timeouter }

func (hollowError) Error() string { return "hollow" }

func TestAnErrorWhoseTimeoutPanicsTravels(t *testing.T) {
	for _, got := range copies(t, error(hollowError{})) {
		if (*got).Error() != "hollow" || os.IsTimeout(*got) {
			t.Errorf("got %#v", *got)
		}
	}
}
