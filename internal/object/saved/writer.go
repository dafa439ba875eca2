package saved

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Entries is the program's entries, as records name them.
type Entries interface {
	// Called returns the stable name and the argument of the entry that cb runs, or a nil plan
	// if it runs none.
	Called(cb ident.Callback) (name string, arg *codec.Plan)
	// Argument returns that of the entry with a stable name.
	Argument(name string) (*codec.Plan, error)
}

// Writer writes one PE's part. It is used beside the PE, while no method runs, so its users
// only read the PE's data. After its first error it writes nothing.
type Writer struct {
	Entries  Entries
	File     *checkpoint.Writer
	Contents Contents

	announced []checkpoint.Value // by the record being built
	err       error
}

// Err returns the first error.
func (w *Writer) Err() error { return w.err }

// Check notes err, which may be nil.
func (w *Writer) Check(err error) {
	if w.err == nil {
		w.err = err
	}
}

// Blame says what was being saved, if there has been an error.
func (w *Writer) Blame(what fmt.Stringer) {
	if w.err != nil {
		w.err = fmt.Errorf("saving %v: %w", what, w.err)
	}
}

// Announce adds a value to the record being built.
func (w *Writer) Announce(v checkpoint.Value) { w.announced = append(w.announced, v) }

// AnnounceWire is Announce for a value that is kept in wire form.
func (w *Writer) AnnounceWire(plan *codec.Plan, wire []byte) {
	v := reflect.New(plan.Type)
	w.Check(codec.DecodeValue(plan, wire, v.Elem()))
	w.Announce(checkpoint.Value{Plan: plan, At: raw.Pointer{At: v.UnsafePointer()}})
}

// Write writes a record of head and the values that were announced, and returns its size.
func Write[H any](w *Writer, kind uint32, of ident.Ref, head *H) (bytes int64) {
	w.announced = slices.Insert(w.announced, 0, checkpoint.ValueOf(head))
	return w.WriteHeadless(kind, of)
}

// WriteHeadless is Write for a record that has no head.
func (w *Writer) WriteHeadless(kind uint32, of ident.Ref) (bytes int64) {
	if w.err == nil {
		bytes, w.err = w.File.Write(checkpoint.Key{Kind: kind, Collection: uint64(of.ID), Index: of.Key}, w.announced...)
	}
	clear(w.announced)
	w.announced = w.announced[:0]
	return bytes
}

// List counts one thing in the contents that ++inspect shows.
func (w *Writer) List(kind string, of *codec.Plan, bytes int64) {
	w.Contents.Add(checkpoint.Item{Kind: kind, Type: of.Type.String(), Count: 1, Bytes: bytes})
}

// Contents is the things in a checkpoint, sorted by kind and type.
type Contents []checkpoint.Item

// Add adds item to those of its kind and type.
func (c *Contents) Add(item checkpoint.Item) {
	i, ok := slices.BinarySearchFunc(*c, item, func(a, b checkpoint.Item) int {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Type, b.Type))
	})
	if !ok {
		*c = slices.Insert(*c, i, item)
		return
	}
	(*c)[i].Count += item.Count
	(*c)[i].Bytes += item.Bytes
}

// Chare returns l as the record of a chare that has nothing else.
func (l Legacy) Chare() Chare { return Chare{Counts: l.Counts, Channels: l.Channels} }

// Legacy is the inverse of Legacy.Chare. It fails if c has something that a Legacy has no field for.
func (c Chare) Legacy(array ident.ID) (Legacy, error) {
	l := Legacy{array, c.Counts, c.Channels}
	if !reflect.DeepEqual(l.Chare(), c) {
		return l, errors.New("the format has no place for something that a destroyed element left at its index")
	}
	return l, nil
}
