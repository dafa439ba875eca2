package sched

import (
	"errors"
	"fmt"
	"runtime"
)

// unwind is the panic that takes a goroutine out of the user's code once the
// job has ended.
type unwind struct{}

// Abort ends the job with err, and does not return.
func (p *PE) Abort(err error) {
	p.fail(err)
	leave()
}

// Abortf is Abort with a formatted cause.
func (p *PE) Abortf(format string, args ...any) { p.Abort(fmt.Errorf(format, args...)) }

// Exit ends the job with a code, and does not return.
func (p *PE) Exit(code int) {
	p.node.End(Result{Code: code})
	leave()
}

// leave takes the caller out of the user's code.
func leave() {
	if !guarded() { // a goroutine of the program's, where a panic would end the process
		runtime.Goexit()
	}
	panic(unwind{})
}

func (p *PE) fail(err error) {
	if p.node.Ended() {
		return
	}
	where := ""
	if p.Hooks.Running != nil {
		where = p.Hooks.Running()
	}
	if where != "" {
		where = " in " + where
	}
	p.node.Fail(fmt.Errorf("PE %d%s: %w", p.id, where, err))
}

// Guard runs f, and makes a panic or a Goexit in it the end of the job.
func (p *PE) Guard(f func()) {
	returned := false
	defer func() {
		if !returned {
			if err := Cause(recover()); err != nil {
				p.fail(err)
			}
		}
	}()
	f()
	returned = true
}

// Cause turns what a deferred function recovered, from a function that did not
// return, into an error with the stack. It returns nil for an Abort or an Exit.
func Cause(recovered any) error {
	switch v := recovered.(type) {
	case unwind:
		return nil
	case nil:
		return errors.New("runtime.Goexit was called, as t.Fatal does\n" + userStack())
	default:
		return &PanicError{v, userStack()}
	}
}

// PanicError is the cause of a job that a panic has ended.
type PanicError struct {
	Value any
	Stack string // from the panic down to the program's outermost frame
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v\n%s", e.Value, e.Stack) }

// Unwrap returns the value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}
