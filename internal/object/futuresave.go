package object

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// opaque is the [Result] of a future that was filled before a restart, whose type only the reader
// knows, or of one whose reader must abort.
type opaque struct {
	Value   saved.ChannelValue
	Refusal string
}

func (v *opaque) Encode(plan *codec.Plan) ([]byte, error) {
	switch {
	case v.Refusal != "":
		return nil, errors.New(v.Refusal)
	case v.Value.Portable != nil:
		wire, err := codec.FromPortable(plan, v.Value.Portable)
		if err != nil {
			return nil, fmt.Errorf("the value that a Future held before the restart cannot be read: %w", err)
		}
		return wire, nil
	case v.Value.Type != plan.Hash && v.Value.Type != 0:
		return nil, fmt.Errorf("the value that a Future held before the restart cannot be read: the type %v has changed, and the process that saved the value had never used it", plan.Type)
	}
	return v.Value.Wire, nil
}

// savedType is what a checkpoint says of a future's type, which this process may never use.
type savedType struct {
	name string
	hash uint64
}

// plan returns nil if this process has not used the type. A value that has come since the
// restart is of this build's type, which may have changed.
func (t savedType) plan(known map[savedType]*codec.Plan) *codec.Plan {
	plan, ok := known[t]
	if !ok {
		plan = cmp.Or(codec.ByHash(t.hash), codec.ByName(t.name))
		known[t] = plan
	}
	return plan
}

func (all *futures) save(w *saved.Writer) {
	known := map[savedType]*codec.Plan{}
	for r, f := range all.all {
		head := f.record(w, known)
		bytes := saved.Write(w, saved.KindFuture, r, &head)
		w.Contents.Add(checkpoint.Item{Kind: "future", Type: head.TypeName, Count: 1, Bytes: bytes})
	}
}

func (f *future) record(w *saved.Writer, known map[savedType]*codec.Plan) saved.Future {
	head := saved.Future{Filled: f.filled, Then: f.then}
	var plan *codec.Plan
	if f.saved != nil {
		head.TypeName, head.Type = f.saved.name, f.saved.hash
		plan = f.saved.plan(known)
	} else if f.typ != nil {
		plan = codec.Of(f.typ)
	}
	if plan != nil {
		head.TypeName, head.Type = plan.Name(), plan.Hash
	}
	var err error
	switch v, isOpaque := f.result.(*opaque); {
	case !f.filled:
	case isOpaque:
		head.Value, head.Lost = v.Value, v.Refusal
	case f.result != nil:
		head.Value.Portable, err = portableResult(f.result, plan)
		if err != nil {
			head.Lost = err.Error()
		}
	case plan == nil:
		head.Value = saved.ChannelValue{Type: head.Type, Wire: f.wire}
	default:
		head.Value.Portable, err = codec.ToPortable(plan, f.wire)
		if err != nil {
			w.Check(fmt.Errorf("saving the value of a Future[%v]: %w", plan.Type, err))
		}
	}
	return head
}

func portableResult(result Result, plan *codec.Plan) ([]byte, error) {
	wire, err := result.Encode(plan)
	if err != nil {
		return nil, err
	}
	return codec.ToPortable(plan, wire)
}

// LoadFuture makes this PE the keeper of a saved future.
func (pe *PE) LoadFuture(r *saved.Reader, ref ident.Ref, head saved.Future) {
	f := &future{filled: head.Filled, saved: &savedType{head.TypeName, head.Type}, then: head.Then}
	if head.Filled {
		f.result = &opaque{head.Value, head.Lost}
	}
	thenFits := head.Then == ident.Callback{} || !head.Filled && sendable(head.Then)
	r.Require(thenFits && pe.futures.inherit(ref, f))
}

// sendable reports whether cb has a mode that a program can make.
func sendable(cb ident.Callback) bool {
	return cb.Mode() >= ident.ModeOne && cb.Mode() <= ident.ModeFuture
}
