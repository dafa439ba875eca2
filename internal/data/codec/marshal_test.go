package codec

import (
	"bytes"
	"crypto/x509"
	"errors"
	"reflect"
	"strconv"
	"testing"
)

// picky marshals any length, but reads only some.
type picky struct{ data []byte }

func (p picky) MarshalBinary() ([]byte, error) { return p.data, nil }

func (p *picky) UnmarshalBinary(b []byte) error {
	if len(b) > 3 {
		return errors.New("too long")
	}
	_ = b[1]
	p.data = b
	return nil
}

// boxed panics for its zero value.
type boxed struct{ n *byte }

func (b boxed) MarshalBinary() ([]byte, error)  { return []byte{*b.n}, nil }
func (b *boxed) UnmarshalBinary(s []byte) error { b.n = &s[0]; return nil }

// trips shows that a zero value goes through methods that accept it.
type trips struct{ n byte }

func (c trips) MarshalBinary() ([]byte, error)  { return []byte{c.n + 1}, nil }
func (c *trips) UnmarshalBinary(b []byte) error { c.n = b[0]; return nil }

func TestZeroValuesTravelWhateverTheirMarshalers(t *testing.T) {
	survives(t, []picky{{}, {[]byte("ab")}})
	survives(t, []boxed{{}, {new(byte(3))}})
	survives(t, x509.PolicyMapping{}) // two OIDs, which refuse their own zero
	for _, got := range copies(t, trips{}) {
		if got.n != 1 {
			t.Errorf("the marshaler ran %d times", got.n)
		}
	}
}

func TestWhatCannotBeReadBackIsNotSaved(t *testing.T) {
	_, _, err := save(&struct{ field picky }{picky{[]byte("long")}})
	wantError(t, err, ".field", "codec.picky cannot be read back", "too long")
	_, _, err = save(&picky{[]byte("a")})
	wantError(t, err, "cannot be read back", "index out of range")
}

// A note stands for a type of another package: it cannot travel by its fields.
type note struct {
	text string
	done chan int
}

type noted interface{ content() *string }

func (n *note) content() *string { return &n.text }

type memo struct {
	trips
	text string
}

func (m *memo) content() *string { return &m.text }

// A letter is noted only through the field that it embeds.
type letter struct {
	*note
	to string
}

// An exact has a codec of its own, besides that of noted.
type exact struct{ text string }

func (e *exact) content() *string { return &e.text }

func marshalNoted(n noted) ([]byte, error) {
	if *n.content() == "secret" {
		return nil, errors.New("will not tell")
	}
	return []byte(*n.content()), nil
}

func unmarshalNoted(b []byte, n noted) error {
	if *n.content() != "" || string(b) == "garbled" {
		return errors.New("will not read")
	}
	*n.content() = string(b)
	return nil
}

func init() {
	err := errors.Join(RegisterCodec(marshalNoted, unmarshalNoted), RegisterType(reflect.TypeFor[note]()),
		RegisterCodec(func(*exact) ([]byte, error) { return nil, nil }, func(_ []byte, e *exact) error { e.text = "exact"; return nil }))
	if err != nil {
		panic(err)
	}
}

func TestCodecs(t *testing.T) {
	survives(t, []*note{{text: "a"}, nil, {}, {text: string(make([]byte, 2*farBytes))}})
	survives(t, map[string]note{"by value": {text: "b"}})
	survives(t, []noted{&note{text: "c"}, (*note)(nil), nil})
	survives(t, letter{&note{text: "d"}, "kept"})
	survives(t, memo{text: "not by the MarshalBinary that it embeds"})
	shared := &note{text: "e", done: make(chan int)}
	for _, got := range copies(t, [2]*note{shared, shared}) {
		if got[0] != got[1] || got[0] == shared || *got[0] != (note{text: "e"}) {
			t.Errorf("got %v", *got)
		}
	}
	for _, got := range copies(t, exact{"by interface"}) {
		if got.text != "exact" {
			t.Errorf("got %q", got.text)
		}
	}
}

func TestACodecsErrorsNameTheField(t *testing.T) {
	_, err := asArgument(&letter{note: &note{text: "secret"}})
	wantError(t, err, "codec.letter.note", "will not tell")
	_, err = asArgument(&letter{note: &note{text: "garbled"}})
	wantError(t, err, "codec.letter", "will not read")
	_, _, err = save(&letter{note: &note{text: "garbled"}})
	wantError(t, err, "codec.letter.note", "cannot be read back")
}

func pass[T any](T) ([]byte, error) { return nil, nil }
func leave[T any]([]byte, T) error  { return nil }

func TestCodecsThatAreRefused(t *testing.T) {
	wantError(t, RegisterCodec(pass[any], leave[any]), "empty interface")
	wantError(t, RegisterCodec(pass[note], leave[note]), "neither a pointer", "*codec.note")
	wantError(t, RegisterCodec(pass[*int], leave[*int]), "built in")
	wantError(t, RegisterCodec(nil, leave[*note]), "nil")
	wantError(t, RegisterCodec(pass[noted], leave[noted]), "has a codec already")
	For[Padded]()
	wantError(t, RegisterCodec(pass[*Padded], leave[*Padded]), "codec.Padded", "before any registration")
	if err := RegisterCodec(marshalNoted, unmarshalNoted); err != nil {
		t.Error("repeating a call:", err)
	}
}

// forgetCodecs lets a test that registers one run twice.
func forgetCodecs(t *testing.T, types ...reflect.Type) {
	before := codecs.Load()
	t.Cleanup(func() {
		codecs.Store(before)
		for _, typ := range types {
			plans.Delete(typ)
		}
	})
}

func TestALateCodecReachesThePlansThatExist(t *testing.T) {
	type counter struct{ next func() int }
	type holder struct {
		next     *holder
		counters map[string][]counter
	}
	forgetCodecs(t, reflect.TypeFor[counter](), reflect.TypeFor[[]counter](), reflect.TypeFor[map[string][]counter](),
		reflect.TypeFor[holder](), reflect.TypeFor[*holder]())
	p, before := Of(reflect.TypeFor[holder]()), Fingerprint()
	wantError(t, p.Err(), "holder.counters[][].next", "chare.RegisterCodec before any registration")
	err := RegisterCodec(
		func(c *counter) ([]byte, error) { return strconv.AppendInt(nil, int64(c.next()), 10), nil },
		func(b []byte, c *counter) error {
			n, err := strconv.Atoi(string(b))
			c.next = func() int { return n }
			return err
		})
	if err != nil || Fingerprint() == before {
		t.Fatalf("error %v, or the fingerprint is as it was", err)
	}
	var got holder
	sent := holder{next: &holder{counters: map[string][]counter{"a": {{func() int { return 7 }}}}}}
	if err := Decode(p, must(Append(p, nil, &sent)), &got, false); err != nil || got.next.counters["a"][0].next() != 7 {
		t.Errorf("got %v, %v", got, err)
	}
}

type gains struct{ text string }

func (g gains) MarshalBinary() ([]byte, error)  { return []byte(g.text), nil }
func (g *gains) UnmarshalBinary(b []byte) error { g.text = string(b); return nil }

func TestACodecWinsButOlderCheckpointsOpen(t *testing.T) {
	type plain struct{ text string }
	type state struct {
		marshaled gains
		fields    plain
	}
	forgetCodecs(t, reflect.TypeFor[state](), reflect.TypeFor[plain](), reflect.TypeFor[gains]())
	p := Of(reflect.TypeFor[state]())
	v := state{gains{"a"}, plain{"b"}}
	older := must(ToPortable(p, must(Append(p, nil, &v))))
	err := errors.Join(
		RegisterCodec(func(g *gains) ([]byte, error) { return bytes.ToUpper([]byte(g.text)), nil }, func(b []byte, g *gains) error { return g.UnmarshalBinary(b) }),
		RegisterCodec(func(p *plain) ([]byte, error) { return []byte(p.text + "!"), nil }, func(b []byte, p *plain) error { p.text = string(b); return nil }))
	if err != nil {
		t.Fatal(err)
	}
	var got state
	if err := Decode(p, must(FromPortable(p, older)), &got, false); err != nil || got != (state{gains{"A"}, plain{"b!"}}) {
		t.Errorf("got %v, %v", got, err)
	}
}
