package codec

import (
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"image"
	"io/fs"
	"math/bits"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unique"
)

// The files in testdata/format1 hold the values below, as the first release wrote them before it
// had used Local. Neither the files nor these declarations may change.

type (
	oldPeer  netip.Addr
	oldStamp time.Time
)

type oldValues struct {
	When      time.Time
	Stamps    [4]oldStamp
	Zones     [3]*time.Location
	Peers     map[oldPeer]int
	Words     map[unique.Handle[string]]unique.Handle[int]
	Point     unique.Handle[image.Point]
	Link      *url.URL
	Text      *strings.Builder
	Generator *rand.Rand
	Empty     x509.OID
	Errors    []error
	Large     *[2000]byte
}

type oldState struct {
	oldValues
	Corner unique.Handle[image.Rectangle] // which has no codec
	Seeds  []maphash.Seed
}

func newOldValues() oldValues {
	at, berlin := time.Unix(1705320000, 5), must(time.LoadLocation("Europe/Berlin"))
	return oldValues{
		When:   at.In(time.FixedZone("", 3*3600)),
		Stamps: [4]oldStamp{oldStamp(at), oldStamp(at.UTC()), oldStamp(at.In(berlin)), oldStamp(time.Now())},
		Zones:  [3]*time.Location{time.Local, nil, berlin},
		Peers: map[oldPeer]int{
			{}: 1, oldPeer(netip.MustParseAddr("192.0.2.7")): 2,
			oldPeer(netip.MustParseAddr("::ffff:192.0.2.7")): 3, oldPeer(netip.MustParseAddr("fe80::1%eth0")): 4,
		},
		Words:     map[unique.Handle[string]]unique.Handle[int]{unique.Make("a"): unique.Make(1), {}: {}},
		Point:     unique.Make(image.Pt(1, 2)),
		Link:      must(url.Parse("https://example.com/a?b")),
		Text:      new(strings.Builder),
		Generator: rand.New(rand.NewPCG(1, 2)),
		Errors:    []error{fs.ErrNotExist, errSecond, fmt.Errorf("a: %w", errFirst)},
		Large:     &[2000]byte{1999: 1},
	}
}

func checkOldValues(t *testing.T, got oldValues) {
	t.Helper()
	want := newOldValues()
	summer := func(s oldStamp) string { return time.Time(s).AddDate(0, 6, 0).Format(time.RFC3339 + " MST") }
	now := time.Time(got.Stamps[3])
	for name, same := range map[string]bool{
		"When":      got.When.Format(time.RFC3339Nano) == want.When.Format(time.RFC3339Nano),
		"Stamps":    got.Stamps[0] == want.Stamps[0] && got.Stamps[1] == want.Stamps[1] && summer(got.Stamps[2]) == summer(want.Stamps[2]),
		"monotonic": now == now.Round(0), //nolint:staticcheck // Equal would not see it
		"Zones":     got.Zones[0] == time.Local && got.Zones[1] == nil && got.Zones[2].String() == "Europe/Berlin",
		"Peers":     reflect.DeepEqual(got.Peers, want.Peers),
		"Words":     len(got.Words) == 2 && got.Words[unique.Make("a")] == unique.Make(1),
		"Point":     got.Point == want.Point,
		"Link":      *got.Link == *want.Link,
		"Generator": got.Generator.Uint64() == want.Generator.Uint64(),
		"Empty":     got.Empty.Equal(want.Empty),
		"Errors":    reflect.DeepEqual(got.Errors[:2], want.Errors[:2]) && errors.Is(got.Errors[2], errFirst) && !errors.Is(got.Errors[1], errFirst),
		"Large":     *got.Large == *want.Large,
	} {
		if !same {
			t.Errorf("%s changed", name)
		}
	}
}

func needs64Bits(t *testing.T) {
	if bits.UintSize != 64 {
		t.Skip("the saved values have ints of 64 bits")
	}
}

func oldFile(name string) []byte { return must(os.ReadFile("testdata/format1/" + name)) }

func TestValuesOfFormat1Open(t *testing.T) {
	needs64Bits(t)
	handleCodec[image.Point](t)
	got, err := load[oldState](oldFile("types"), oldFile("state"))
	if err != nil {
		t.Fatal(err)
	}
	checkOldValues(t, got.oldValues)
	if got.Text.WriteString(" and more"); got.Text.String() != "text and more" {
		t.Errorf("the text is %q", got.Text)
	}
	if got.Corner.Value() != image.Rect(1, 2, 3, 4) || len(got.Seeds) != 2 || got.Seeds[0] != (maphash.Seed{}) || got.Seeds[1] == got.Seeds[0] {
		t.Errorf("got %v and %v", got.Corner.Value(), got.Seeds)
	}
}

func TestWireFormsOfFormat1Open(t *testing.T) {
	needs64Bits(t)
	handleCodec[image.Point](t)
	p, file := For[oldValues](), oldFile("wire")
	hash, old := binary.LittleEndian.Uint64(file), file[8:]
	wire, ok, err := FromOldWire(p, hash, old)
	if !ok || err != nil {
		t.Fatal(ok, err)
	}
	var got oldValues
	if err := Decode(p, wire, &got, false); err != nil {
		t.Fatal(err)
	}
	checkOldValues(t, got)
	if _, ok, _ := FromOldWire(For[oldState](), hash, old); ok {
		t.Error("another type took the value")
	}
	if old, _ := compileOld(reflect.TypeFor[Graph]()); old.Hash == For[Graph]().Hash {
		t.Error("an old wire form would pass for today's")
	}
}

// The file in testdata/format2 has the same values, as MessagePack's library wrote them. A checkpoint
// of format 2 may hold such a wire form, so one that changes needs a new graphVersion and a migration.
func TestWireFormsOfFormat2Open(t *testing.T) {
	needs64Bits(t)
	handleCodec[image.Point](t)
	p, file := For[oldValues](), must(os.ReadFile("testdata/format2/wire"))
	if hash := binary.LittleEndian.Uint64(file); hash != p.Hash {
		t.Fatalf("the hash was %#x, and is %#x", hash, p.Hash)
	}
	var got oldValues
	if err := Decode(p, file[8:], &got, false); err != nil {
		t.Fatal(err)
	}
	checkOldValues(t, got)
}
