package object

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// ChannelEnd is one chare's name for a channel.
type ChannelEnd struct {
	Owner, Peer Ref
	Tag         int64
}

// channel is a chare's end of a channel. It moves with the chare.
type channel struct {
	Peer           Ref
	Tag            int64
	Sent, Received uint64 // the next number each way
	Buffer         map[uint64]channelValue
	waiters        []*Context `chare:"-"` // in the order they asked
}

type channelValue struct {
	Type uint64 // the hash of its plan
	Wire []byte
}

type channelHeader struct {
	From    Ref
	Tag     int64
	N, Type uint64
}

var entryChannel = builtin("Channel.Send")

func init() { entryChannel.runs(bufferValue) }

func bufferValue(c *Context, arg []byte) {
	h, wire := open[channelHeader](arg)
	end := c.chare.channel(h.From, h.Tag)
	put(&end.Buffer, h.N, channelValue{h.Type, bytes.Clone(wire)})
	if len(end.waiters) > 0 && h.N == end.Received {
		c.pe.s.Defer((*resumption)(end.waiters[0]))
	}
}

// channel returns ch's end of a channel, and makes it if need be.
func (ch *Chare) channel(peer Ref, tag int64) *channel {
	x := ch.more()
	i, ok := slices.BinarySearchFunc(x.Channels, peer, func(end *channel, peer Ref) int {
		return cmp.Or(cmp.Compare(end.Peer.ID, peer.ID), cmp.Compare(end.Peer.Key, peer.Key), cmp.Compare(end.Tag, tag))
	})
	if origin := ch.coll.pe.origin; !ok {
		x.Channels = slices.Insert(x.Channels, i, &channel{Peer: peer, Tag: tag, Sent: origin, Received: origin})
	}
	return x.Channels[i]
}

// NewChannel returns the running chare's end of a channel.
func (c *Context) NewChannel(peer Ref, tag int) ChannelEnd {
	if pe := c.Check(); c.chare.ID == 0 {
		pe.s.Abortf("a Channel joins two chares, and the body is not one")
	} else if peer.ID == 0 {
		pe.s.Abort(errZero("Proxy"))
	}
	return ChannelEnd{c.chare.Ref, peer, int64(tag)}
}

func (c *Context) channel(end ChannelEnd) *channel {
	if pe := c.Check(); end.Owner.ID == 0 {
		pe.s.Abort(errZero("Channel"))
	} else if end.Owner != c.chare.Ref {
		pe.s.Abortf("a Channel can be used only by the chare that made it")
	}
	return c.chare.channel(end.Peer, end.Tag)
}

// ChannelSend sends an encoded value.
func (c *Context) ChannelSend(end ChannelEnd, plan *codec.Plan, wire []byte) {
	pe, ch := c.pe, c.channel(end)
	h := channelHeader{end.Owner, end.Tag, ch.Sent, plan.Hash}
	ch.Sent++
	if c.chare.coll.metered() {
		pe.noteSend(c.chare, end.Peer, len(wire))
	}
	header := bytesOf(&h)
	b := pe.reserveSend(end.Peer, entryChannel, len(header)+len(wire), Ref{}, 0)
	copy(b[copy(b, header):], wire)
	pe.s.Commit()
}

// ChannelRecv waits for the next value. Methods that wait get values in the
// order in which they asked.
func (c *Context) ChannelRecv(end ChannelEnd, plan *codec.Plan) []byte {
	c.mayWait("Channel.Recv")
	ch := c.channel(end)
	v, ok := ch.Buffer[ch.Received]
	if !ok || len(ch.waiters) > 0 {
		ch.waiters = append(ch.waiters, c)
		c.wait("a Channel")
		v, ch.waiters = ch.Buffer[ch.Received], slices.Delete(ch.waiters, 0, 1)
	}
	delete(ch.Buffer, ch.Received)
	ch.Received++
	if _, ok := ch.Buffer[ch.Received]; ok && len(ch.waiters) > 0 {
		c.pe.s.Defer((*resumption)(ch.waiters[0]))
	}
	if v.Type == portableValue {
		return c.revive(v.Wire, plan)
	}
	if v.Type != plan.Hash {
		c.pe.s.Abortf("the ends of the Channel with tag %d disagree: this one receives %v, and the other sent another type", end.Tag, plan.Type)
	}
	return v.Wire
}
