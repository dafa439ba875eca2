package spawn

import (
	"bytes"
	"cmp"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	// An unfinished line, such as a prompt, is shown after promptDelay or at
	// maxHeldBytes. Other sources then wait for its end, at most linePatience.
	promptDelay  = 100 * time.Millisecond
	maxHeldBytes = 1 << 20
	linePatience = time.Second
)

// An Output merges many sources into one stream without mixing their lines.
type Output struct {
	mu   *sync.Mutex // shared by a pair, since both may be one file
	w    io.Writer
	err  error
	open *source       // has written part of a line
	done chan struct{} // closed when it has finished it, or never will
}

// NewOutputs returns the Outputs for a stdout and a stderr.
func NewOutputs(stdout, stderr io.Writer) (out, err *Output) {
	mu := new(sync.Mutex)
	return &Output{mu: mu, w: stdout}, &Output{mu: mu, w: stderr}
}

// Source returns a writer for one process.
func (o *Output) Source() io.WriteCloser { return &source{out: o} }

// Print writes text in one piece, ended by a newline.
func (o *Output) Print(text string) {
	if text != "" {
		o.write(nil, []byte(strings.TrimSuffix(text, "\n")+"\n"))
	}
}

// Err returns the first error from the stream.
func (o *Output) Err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

func (o *Output) write(from *source, b []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.done != nil && o.open != from {
		done := o.done
		o.mu.Unlock()
		select {
		case <-done:
		case <-time.After(linePatience):
		}
		o.mu.Lock()
		if o.done == done {
			o.stopWaiting()
		}
	}
	if o.open != nil && o.open != from {
		b = append([]byte{'\n'}, b...)
	}
	_, err := o.w.Write(b)
	o.err = cmp.Or(o.err, err)
	o.stopWaiting()
	o.open = nil
	if b[len(b)-1] != '\n' {
		o.open, o.done = from, make(chan struct{})
	}
}

func (o *Output) stopWaiting() {
	if o.done != nil {
		close(o.done)
		o.done = nil
	}
}

type source struct {
	out   *Output
	mu    sync.Mutex
	held  []byte
	timer *time.Timer // runs while held is not empty
}

func (s *source) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = append(s.held, b...)
	if i := bytes.LastIndexByte(b, '\n'); i >= 0 {
		s.flush(len(s.held) - len(b) + i + 1)
	} else if len(s.held) >= maxHeldBytes {
		s.flush(len(s.held))
	}
	if len(s.held) > 0 && s.timer == nil {
		s.timer = time.AfterFunc(promptDelay, s.flushAll)
	}
	return len(b), nil
}

func (s *source) flush(n int) {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	if n > 0 {
		s.out.write(s, s.held[:n])
		s.held = s.held[:copy(s.held, s.held[n:])]
	}
}

func (s *source) flushAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flush(len(s.held))
}

func (s *source) Close() error {
	s.flushAll()
	s.out.mu.Lock()
	defer s.out.mu.Unlock()
	if s.out.open == s {
		s.out.stopWaiting()
	}
	return nil
}
