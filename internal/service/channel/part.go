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
	return message.Pack(p.pe.Port(), wire, &all.list)
}

func (p part) Unpack(ch *object.Chare, wire []byte) {
	list := message.Unpack[[]*stream](p.pe.Port(), wire)
	for _, st := range list {
		st.promote()
	}
	p.streams.Make(ch).add(list...)
}

func (p part) Save(ch *object.Chare, record *saved.Chare, w *saved.Writer) {
	all := p.streams.Of(ch)
	if all == nil {
		return
	}
	for _, st := range all.list {
		end := saved.Channel{Peer: st.Peer, Tag: st.Tag, Sent: st.Sent, Received: st.Received}
		for n, v := range st.values {
			mapx.Put(&end.Buffer, n, v.save(w))
			w.List("channel value", ch.Collection().Type().Plan, 0)
		}
		record.Channels = append(record.Channels, end)
	}
}

func (p part) Load(ch *object.Chare, record *saved.Chare, _ *saved.Reader) {
	for _, end := range record.Channels {
		st := p.stream(ch, end.Peer, end.Tag)
		st.demote()
		st.Sent, st.Received = end.Sent, end.Received
		for n, v := range end.Buffer {
			mapx.Put(&st.Early, n, loadValue(v))
		}
		st.promote()
	}
}

func (p part) End(ch *object.Chare, inheritance []byte) []byte {
	if !ch.Heirless() {
		return p.Pack(ch, inheritance)
	}
	if all := p.streams.Of(ch); all != nil && slices.ContainsFunc(all.list, (*stream).hasValues) {
		p.pe.Sched().Abortf("%v was destroyed before it received every value of its channels", ch)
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
