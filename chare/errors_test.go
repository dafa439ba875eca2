package chare_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// An ender ends the job from another PE than the body's.
type ender struct{}

var jobEndings = map[string]func(*ctx){
	"deadlock":        func(*ctx) {},
	"panic":           func(*ctx) { panic(42) },
	"panic of error":  func(*ctx) { panic(io.EOF) },
	"panic inside Go": func(c *ctx) { chare.Go(c, func() none { panic(42) }) },
	"exit":            func(c *ctx) { c.Exit(7) },
	"abort":           func(c *ctx) { c.Abort(io.EOF) },
}

func init() { chare.Entry((*ender).End) }

func (*ender) End(c *ctx, how string) { jobEndings[how](c) }

// endKinds is what errors.Is and errors.As find in a job's error.
type endKinds struct {
	deadlock, eof bool
	panicked      any
	code          int
}

func endKindsOf(t *testing.T, err error) endKinds {
	kinds := endKinds{deadlock: errors.Is(err, chare.ErrDeadlock), eof: errors.Is(err, io.EOF)}
	if p, ok := errors.AsType[*chare.PanicError](err); ok {
		kinds.panicked = p.Value
		if !strings.Contains(p.Stack, "errors_test.go") {
			t.Errorf("the stack lacks the panic's place:\n%s", p.Stack)
		}
	}
	if e, ok := errors.AsType[*chare.ExitError](err); ok {
		kinds.code = e.Code
	}
	return kinds
}

func TestErrorsCanBeToldApart(t *testing.T) {
	for how, want := range map[string]endKinds{
		"deadlock":        {deadlock: true},
		"panic":           {panicked: 42},
		"panic of error":  {panicked: io.EOF, eof: true},
		"panic inside Go": {panicked: 42},
		"exit":            {code: 7},
		"abort":           {eof: true},
	} {
		body := func(c *ctx) error {
			chare.New(c, (*ender).End, how, chare.OnPE(1))
			return chare.NewFuture[error](c).Get(c)
		}
		cl, err := chare.Start(chare.Config{PEs: 2})
		if err != nil {
			t.Fatal(err)
		}
		begun, called := make(chan none), make(chan error)
		go func() { called <- cl.Do(context.Background(), func(c *ctx) error { close(begun); return body(c) }) }()
		<-begun
		for from, err := range map[string]error{
			"Run":      chare.Run(chare.Config{PEs: 2}, body),
			"Simulate": charetest.Simulate(charetest.Config{PEs: 2}, 1, body),
			"Close":    cl.Close(),
			"Do":       <-called,
		} {
			if got := endKindsOf(t, err); got != want {
				t.Errorf("%s: the error of %s is %+v, want %+v: %v", how, from, got, want, err)
			}
		}
	}
}
