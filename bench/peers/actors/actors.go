package main

import (
	"bytes"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const window = 1024

// What crosses between processes must be a protocol buffer.
type (
	ball      = wrapperspb.BytesValue
	item      = wrapperspb.Int64Value
	windowAck = emptypb.Empty
)

// A sender runs each job that it is sent.
type sender struct {
	receiver *actor.PID
	done     chan<- struct{}
	job      job
	left     int
}

func (s *sender) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *actor.Started:
		c.Send(s.receiver, c.Self()) // once, so that no other message needs an envelope
	case job:
		s.job = m
		s.left = m.count
		if m.name == "rate" {
			s.sendWindow(c)
		} else {
			c.Send(s.receiver, &ball{Value: bytes.Repeat([]byte{1}, m.bytes)})
		}
	case *ball:
		if s.endRound() {
			c.Send(s.receiver, m)
		}
	case *windowAck:
		if s.endRound() {
			s.sendWindow(c)
		}
	}
}

// endRound reports whether the job has more rounds.
func (s *sender) endRound() bool {
	s.left--
	if s.left == 0 {
		s.done <- struct{}{}
	}
	return s.left > 0
}

func (s *sender) sendWindow(c actor.Context) {
	for i := range int64(window) {
		if s.job.remote {
			c.Send(s.receiver, &item{Value: i})
		} else {
			c.Send(s.receiver, i) // which allocates less
		}
	}
}

// A receiver returns balls, and acknowledges each whole window.
type receiver struct {
	sender *actor.PID
	seen   int
}

func newReceiver() actor.Actor { return &receiver{} }

func (r *receiver) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *actor.PID:
		r.sender = m
	case *ball:
		c.Send(r.sender, m)
	case int64, *item:
		r.seen++
		if r.seen%window == 0 {
			c.Send(r.sender, &windowAck{})
		}
	}
}
