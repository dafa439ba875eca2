package saved_test

import (
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/runtime"
)

// The hashes and names here are those of the release that made format 1. If a test fails, old
// checkpoints no longer open: keep the type's name in codec's frozen.go, and leave these alone.

const module = "github.com/charmgo-hpc/charmgo/"

// handles has each exported type that a program can keep in its state, and the hash of its plan.
// A checkpoint may know a channel's value by that hash alone.
var handles = map[*codec.Plan]uint64{
	codec.For[chare.Proxy[int]]():     0x3b5cde662663f5e3,
	codec.For[chare.Array[int]]():     0x972df83431fbe416,
	codec.For[chare.Group[int]]():     0x511ca1d15acd10bd,
	codec.For[chare.Section[int]]():   0xe6df4c23984e3729,
	codec.For[chare.Callback[int]]():  0x08ac9fd70b23e82d,
	codec.For[chare.Future[int]]():    0x1fda89d06391dc9a,
	codec.For[chare.Channel[int]]():   0xd3acb37a3747caa6,
	codec.For[chare.Region[int]]():    0xb9121a9c2d23f65f,
	codec.For[chare.Direct[int]]():    0xc92b2daa33ca2a48,
	codec.For[chare.Source]():         0x28287d642f564a7d,
	codec.For[chare.Loan[int]]():      0x4d04df27610da1a9,
	codec.For[chare.Fetched[int64]](): 0xfff9408e608dce3b,
	codec.For[chare.Readonly[int]]():  0xa53a10fb70454cdf,
	codec.For[chare.Placement]():      0x163455286423ac6c,
	codec.For[chare.Option]():         0x14e3bec54a9e1c15,
	codec.For[chare.Index]():          0x2e902e883c70a50c,
	codec.For[chare.Shape]():          0x133eb3b56247f28e,
	codec.For[chare.Load]():           0x10a7f5f8bcccfe0a,
	codec.For[runtime.Region[int]]():  0x11b69ca1157ae262,
	codec.For[runtime.ID]():           0x9275d416a3a42c58,
	codec.For[runtime.Target]():       0x4c3b843f6bd8267f,
	codec.For[runtime.Completion]():   0x9283659fe28b0669,
	codec.For[runtime.Option]():       0x73130eeb0dbe2dfc,
	codec.For[runtime.Message[int]](): 0xdaa07fa7982d4a42,
}

// Records may gain fields, so their hashes are free.
var records = []*codec.Plan{
	codec.For[saved.Run](), codec.For[saved.Readonly](), codec.For[saved.Collection](), codec.For[saved.Ledger](),
	codec.For[saved.Chare](), codec.For[saved.Legacy](), codec.For[saved.Message](),
	codec.For[saved.Future](), codec.For[saved.Timer](),
}

// format1 has the named types that the records and handles are made of, apart from the handles.
var format1 = map[string]string{
	"chare":             "optionKind",
	"runtime":           "optionKind targetKind",
	"internal/onesided": "Handle",
	"internal/reducer":  "Kind Name",
	"internal/object": `Callback ChannelEnd Direct ID Placement Ref Section Shape Window
		savedCast savedChannel savedChannelValue savedChare savedCollection savedCount savedLedger
		savedLegacy savedMessage savedPartial savedReadonly savedRun savedStream`,
}

func TestHandlesKeepTheirHashes(t *testing.T) {
	for plan, want := range handles {
		if _, migrated, _ := codec.FromOldWire(plan, want, nil); migrated && plan.Hash == want+1 {
			continue // format 2 adds 1 to the hash of a type whose wire form it changed
		}
		if plan.Hash != want {
			t.Errorf("the hash of %s is %#x, want %#x", plan.Name(), plan.Hash, want)
		}
	}
}

// collect adds the checkpoint name of each named type that t is made of.
func collect(names map[reflect.Type]string, t reflect.Type) {
	if _, seen := names[t]; seen {
		return
	}
	if t.PkgPath() != "" {
		names[t] = codec.Of(t).Name()
	}
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			collect(names, f.Type)
		}
	case reflect.Map:
		collect(names, t.Key())
		collect(names, t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		collect(names, t.Elem())
	}
}

func TestTypesKeepTheirNames(t *testing.T) {
	names := map[reflect.Type]string{}
	for plan := range handles {
		collect(names, plan.Type)
	}
	for _, plan := range records {
		collect(names, plan.Type)
	}
	found := map[string]bool{}
	for typ, name := range names {
		found[name] = true
		if pkg, _, _ := strings.Cut(strings.TrimPrefix(name, module), "."); format1[pkg] == "" {
			t.Errorf("%v is saved as %s, and format 1 has no such package", typ, name)
		}
	}
	for pkg, types := range format1 {
		for _, typ := range strings.Fields(types) {
			if name := module + pkg + "." + typ; !found[name] {
				t.Errorf("no type is saved as %s", name)
			}
		}
	}
}

// An error of an unregistered type is saved as one of codec's own, which no field leads to.
func TestCarriedErrorsKeepTheirNames(t *testing.T) {
	plan := codec.For[error]()
	var got []string
	for _, sent := range []error{errors.New("one"), errors.Join(io.EOF, io.ErrNoProgress)} {
		var carried error
		wire, err := codec.Append(plan, nil, &sent)
		if err := errors.Join(err, codec.Decode(plan, wire, &carried, false)); err != nil {
			t.Fatal(err)
		}
		got = append(got, codec.Of(reflect.TypeOf(carried)).Name())
	}
	const prefix = "*" + module + "internal/codec."
	if want := []string{prefix + "carriedError", prefix + "carriedErrors"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
