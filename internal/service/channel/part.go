package channel

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// part is the [object.Part] of a chare's streams.
type part struct{ *Service }

func (p part) Pack(ch *object.Chare, wire []byte) []byte {
	all := p.streams.Take(ch)
	if all == nil {
		return wire
	}
	for _, st := range all.list {
		st.demote()
	}
	return message.Pack(p.pe.Port(), wire, &packed{all.list, all.freed})
}

// packed is a chare's streams on their way. None has a backlog, which pins its chare.
type packed struct {
	List  []*stream
	Freed epitaph
}

func (p part) Unpack(ch *object.Chare, wire []byte) {
	moved, all := message.Unpack[packed](p.pe.Port(), wire), p.streams.Make(ch)
	for _, st := range moved.List {
		st.promote()
	}
	all.add(moved.List...)
	all.freed = moved.Freed
	all.anyClosed = all.anyClosed || all.freed.Closed
}

func (p part) Save(ch *object.Chare, record *saved.Chare, w *saved.Writer) {
	all := p.streams.Of(ch)
	if all == nil {
		return
	}
	for _, st := range all.list {
		end := saved.Channel{Peer: st.Peer, Tag: st.Tag, Sent: st.Sent, Received: st.Received, Closing: st.ChannelClosing}
		for n, v := range st.values {
			mapx.Put(&end.Buffer, n, v.save(w))
			w.List("channel value", ch.Collection().Type().Plan, 0)
		}
		w.List("channel", ch.Collection().Type().Plan, 0)
		record.Channels = append(record.Channels, end)
	}
}

func (p part) Load(ch *object.Chare, record *saved.Chare, _ *saved.Reader) {
	for _, end := range record.Channels {
		st := p.stream(ch, end.Peer, end.Tag)
		st.demote()
		st.Sent, st.Received = end.Sent, end.Received
		st.ChannelClosing = end.Closing
		all := p.streams.Of(ch)
		all.anyClosed = all.anyClosed || st.Closed
		for n, v := range end.Buffer {
			mapx.Put(&st.Early, n, loadValue(v))
		}
		st.promote()
	}
}

func (p part) End(ch *object.Chare, inheritance []byte) []byte {
	all := p.streams.Of(ch)
	switch {
	case all == nil:
	case ch.Heirless():
		p.streams.Take(ch)
		for _, st := range all.list {
			p.abandon(ch, st)
		}
	case len(all.list) > 0:
		all.freed = epitaph{}
		return p.Pack(ch, inheritance)
	}
	return inheritance
}

func (v value) save(w *saved.Writer) saved.ChannelValue {
	if v.Type == portable {
		return saved.ChannelValue{Portable: v.Wire}
	}
	plan := codec.ByHash(v.Type)
	if plan == nil {
		return saved.ChannelValue{Type: v.Type, Wire: v.Wire}
	}
	converted, err := codec.ToPortable(plan, v.Wire)
	w.Check(err)
	return saved.ChannelValue{Portable: converted}
}

func loadValue(v saved.ChannelValue) value {
	if v.Portable != nil {
		return value{portable, v.Portable}
	}
	return value{v.Type, v.Wire}
}

func saveMessage(arg []byte, record *saved.Message, w *saved.Writer) {
	h, wire := raw.Open[header](arg)
	record.Words = []uint64{uint64(h.From.ID), h.From.Key, uint64(h.Tag), h.N}
	record.Value = value{h.Type, wire}.save(w)
}

func loadMessage(record *saved.Message) (arg []byte, ok bool) {
	words, v := record.Words, loadValue(record.Value)
	if len(words) != 4 {
		return nil, false
	}
	h := header{ident.Ref{ID: ident.ID(words[0]), Key: words[1]}, int64(words[2]), words[3], v.Type}
	return slices.Concat(raw.BytesOf(&h), v.Wire), true
}

func saveNotice(arg []byte, record *saved.Message, _ *saved.Writer) {
	n := raw.Load[notice](arg)
	record.Words = []uint64{uint64(n.From.ID), n.From.Key, uint64(n.Tag), n.Last, uint64(n.Says)}
}

func loadNotice(record *saved.Message) (arg []byte, ok bool) {
	words := record.Words
	if len(words) != 5 {
		return nil, false
	}
	return raw.BytesOf(&notice{ident.Ref{ID: ident.ID(words[0]), Key: words[1]}, int64(words[2]), words[3], news(words[4])}), true
}
