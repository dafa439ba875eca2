package chare

import "github.com/charmgo-hpc/charmgo/internal/service/channel"

// RecvInto is [Channel.Recv] that reuses the memory of *v's slices, where they
// have the capacity. Those behind a pointer, a map or an interface are not
// reused, and none is if two overlap.
func (ch Channel[V]) RecvInto(c *Ctx, v *V) {
	channel.RecvInto(c.services().Channels, c.core(), &ch.end, v)
}

// Close tells the peer, after the values already sent, that this end is done.
// It does not wait. The channel is freed when both ends have closed, and only
// then may [NewChannel] use its tag again.
//
// A value that is never read aborts, and so does a Recv past the peer's last,
// and any use of an end after its Close.
func (ch Channel[V]) Close(c *Ctx) { c.services().Channels.Close(c.core(), &ch.end) }
