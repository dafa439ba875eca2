//go:build listed

package survey

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

func TestListedTypesTravelAtZeroOrAreRefusedWithAdvice(t *testing.T) {
	refused := 0
	for _, typ := range listedTypes {
		if err := codec.Of(typ).Err(); err != nil {
			refused++
			for _, part := range []string{typ.String(), `chare:"-"`, "chare.RegisterCodec"} {
				if !strings.Contains(err.Error(), part) {
					t.Errorf("%q lacks %q", err, part)
				}
			}
			typ = reflect.StructOf([]reflect.StructField{{Name: "Skipped", Type: typ, Tag: `chare:"-"`}})
		}
		for name, trip := range trips {
			got := reflect.New(typ)
			if err := trip(codec.Of(typ), reflect.New(typ), got); err != nil || !got.Elem().IsZero() {
				t.Errorf("after %s, a zero %v is %v: %v", name, typ, got.Elem(), err)
			}
		}
	}
	if t.Logf("%d types, of which %d are refused", len(listedTypes), refused); len(listedTypes) < 1000 {
		t.Error("the list is short")
	}
}

func TestListedSentinelsStayApart(t *testing.T) {
	sentinels := map[string]error{}
	for name, variable := range listedVariables {
		if err, ok := reflect.ValueOf(variable).Elem().Interface().(error); ok {
			sentinels[name] = err
		}
	}
	for name, sentinel := range sentinels {
		for _, trip := range trips {
			got := take(t, trip, fmt.Errorf("wrapped: %w", sentinel))
			for other, target := range sentinels {
				sameText := target.Error() == sentinel.Error()
				if is, was := errors.Is(got, target), errors.Is(sentinel, target); is != was && (was || !sameText) {
					t.Errorf("errors.Is(%s, %s) became %v", name, other, is)
				}
			}
		}
	}
	if t.Logf("%d sentinels", len(sentinels)); len(sentinels) < 100 {
		t.Error("the list is short")
	}
}

// handleName matches the fields that may stand for something outside the value.
var handleName = regexp.MustCompile(`(?i)^(.*fd|pid|handle|seed|id|pc)$`)

// addSuspects finds the types for which a copy of the fields might not do, and those with a marshaler.
func addSuspects(suspects map[string]bool, seen map[reflect.Type]bool, t reflect.Type) {
	if seen[t] {
		return
	}
	seen[t] = true
	name := t.PkgPath() + "." + t.Name()
	if reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.BinaryUnmarshaler]()) {
		suspects[name] = true
	}
	switch t.Kind() {
	case reflect.Map:
		addSuspects(suspects, seen, t.Key())
		addSuspects(suspects, seen, t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		addSuspects(suspects, seen, t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if !f.IsExported() && (f.Type.Kind() == reflect.Uintptr || handleName.MatchString(f.Name) || f.Type == reflect.PointerTo(t) || f.Name == "opaque") {
				suspects[name] = true
			}
			addSuspects(suspects, seen, f.Type)
		}
	}
}

// A new release of Go or gonum may bring a type that needs a form of its own.
func TestListedSuspectsHaveBeenReviewed(t *testing.T) {
	suspects, seen := map[string]bool{}, map[reflect.Type]bool{}
	for _, typ := range listedTypes {
		if codec.Of(typ).Err() == nil {
			addSuspects(suspects, seen, typ)
		}
	}
	for line := range strings.Lines(string(must(os.ReadFile("testdata/reviewed")))) {
		name, _, _ := strings.Cut(line, " ")
		delete(suspects, name)
	}
	for _, name := range slices.Sorted(maps.Keys(suspects)) {
		t.Errorf("testdata/reviewed does not say how this travels: %s", name)
	}
}
