package codec

import (
	"bytes"
	"crypto/sha3"
	"math/big"
	oldrand "math/rand"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
	"unique"
)

type (
	peer     netip.Addr
	network  netip.Prefix
	endpoint netip.AddrPort
	moment   time.Time
	region   time.Location
	word     unique.Handle[string]
	count    big.Int
)

// staysEqual is survives for ==, which unlike reflect.DeepEqual minds which pointer is which.
func staysEqual[T comparable](t *testing.T, values ...T) {
	t.Helper()
	for _, v := range values {
		for way, got := range copies(t, v) {
			if *got != v {
				t.Errorf("way %d: got %#v, want %#v", way, *got, v)
			}
		}
		for way, got := range copies(t, map[T]T{v: v}) {
			if found, ok := (*got)[v]; !ok || found != v {
				t.Errorf("way %d: %#v is lost in a map", way, v)
			}
		}
	}
}

func forgetZones() {
	clear(zones.known)
	clear(zones.recent)
}

// arrivesAt returns v as a process that has met no time zone would get it.
func arrivesAt[T any](t *testing.T, v T) (got T) {
	t.Helper()
	wire := must(Append(For[T](), nil, &v))
	forgetZones()
	if err := Decode(For[T](), wire, &got, false); err != nil {
		t.Fatal(err)
	}
	return got
}

func TestHandlesStayCanonical(t *testing.T) {
	long := strings.Repeat("x", 2*farBytes)
	staysEqual(t, unique.Make("a"), unique.Make(""), unique.Make(long), unique.Handle[string]{})
	staysEqual(t, unique.Make(-3), unique.Make(0))
	staysEqual(t, unique.Make(2.5))
	staysEqual(t, unique.Make(netip.MustParseAddr("fe80::1%eth0")), unique.Make(netip.Addr{}))
	staysEqual(t, word(unique.Make("b")))
	staysEqual(t, struct{ inner [2]unique.Handle[uint32] }{[2]unique.Handle[uint32]{1: unique.Make[uint32](7)}})
}

func TestDefinedTypesKeepTheirMeaning(t *testing.T) {
	for _, text := range []string{"192.0.2.7", "::ffff:192.0.2.7", "2001:db8::1", "fe80::1%eth0"} {
		addr := netip.MustParseAddr(text)
		staysEqual(t, peer(addr))
		staysEqual(t, network(netip.PrefixFrom(addr, 20)))
		staysEqual(t, endpoint(netip.AddrPortFrom(addr, 80)))
		staysEqual(t, struct{ peer }{peer(addr)})
	}
	staysEqual(t, peer{})
	staysEqual(t, moment{}, moment(time.Unix(5, 6)), moment(time.Unix(5, 6).UTC()))
	staysEqual(t, (*region)(time.Local), nil)
	survives(t, (*count)(new(big.Int).Lsh(big.NewInt(-5), 300)))
}

func TestTimesStayEqual(t *testing.T) {
	forgetZones()
	at, sydney := time.Unix(1705320000, 7), must(time.LoadLocation("Australia/Sydney"))
	staysEqual(t, time.Time{}, at, at.UTC(), at.In(sydney), at.In(time.FixedZone("odd", -3601)), time.Unix(1<<62, 0), time.Unix(-1<<62, 1).UTC())
	staysEqual(t, time.UTC, time.Local, sydney, nil)
	now := time.Now()
	for _, got := range copies(t, moment(now)) {
		if time.Time(*got) != now.Round(0) {
			t.Errorf("%v arrived as %v", now, time.Time(*got))
		}
	}
}

func TestZonesBringTheirRules(t *testing.T) {
	all := []*time.Location{time.FixedZone("", 19800), time.FixedZone("UTC", 0), new(time.Location), new(*time.UTC)}
	for _, name := range []string{"Europe/Berlin", "Europe/Dublin", "Australia/Lord_Howe", "Africa/Casablanca", "America/Nuuk", "Etc/GMT+5", "EST"} {
		all = append(all, must(time.LoadLocation(name)))
	}
	for _, loc := range all {
		got := arrivesAt(t, time.Unix(0, 0).In(loc)).Location()
		if got.String() != loc.String() {
			t.Errorf("%q arrived as %q", loc, got)
		}
		const layout = time.RFC3339 + " MST"
		for at := time.Date(1850, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() < 2100; at = at.AddDate(0, 0, 97) {
			if there, here := at.In(got), at.In(loc); there.Format(layout) != here.Format(layout) || there.IsDST() != here.IsDST() {
				t.Fatalf("in %q, %v arrived as %v", loc, here, there)
			}
		}
	}
}

func TestAZoneIsDescribedOnceAndKeptOnce(t *testing.T) {
	times := make([]time.Time, 2*maxRecentZones)
	for i := range times {
		times[i] = time.Unix(int64(i), 0).In(time.FixedZone("a new Location each time", 60))
	}
	if wire := must(Append(For[[]time.Time](), nil, &times)); len(wire) > 10*len(times) || len(zones.recent) > maxRecentZones {
		t.Errorf("%d times take %d bytes, and %d zones are kept", len(times), len(wire), len(zones.recent))
	}
	first := arrivesAt(t, time.Unix(0, 0).In(must(time.LoadLocation("Asia/Tehran"))))
	if second := must(asArgument(new(first.In(must(time.LoadLocation("Asia/Tehran")))))); *second != first {
		t.Error("one zone arrived as two")
	}
}

func TestALocalTimeReadsTheSameWhereLocalDiffers(t *testing.T) {
	defer func(local *time.Location) { time.Local = local }(time.Local)
	time.Local = time.FixedZone("sender", 3600)
	sent := time.Unix(0, 0)
	table, data, _ := save(&sent)
	time.Local = time.FixedZone("receiver", -7200)
	if got := must(load[time.Time](table, data)); got.Format(time.RFC3339) != "1970-01-01T01:00:00+01:00" {
		t.Errorf("got %v", got)
	}
}

func TestABuilderCanGoOn(t *testing.T) {
	var b strings.Builder
	b.WriteString(strings.Repeat("x", 2*farBytes))
	for _, got := range copies(t, map[int]*strings.Builder{0: &b, 1: {}}) {
		for _, arrived := range *got {
			copied := *arrived // as an argument is
			copied.WriteString("!")
			if copied.String() != arrived.String()+"!" {
				t.Errorf("got %q", copied.String())
			}
		}
		if (*got)[0].String() != b.String() {
			t.Error("the text changed")
		}
	}
}

func TestPoorMarshalersAreNotUsed(t *testing.T) {
	survives(t, url.URL{Scheme: "x", Host: "not a host", Path: "relative"})
	hash := sha3.New512()
	_, _ = hash.Write([]byte("abc"))
	for _, got := range copies(t, hash) {
		if !bytes.Equal((*got).Sum(nil), hash.Sum(nil)) {
			t.Error("the sum changed")
		}
	}
}

// drawsTheSame takes a generator on each trip between its draws.
func drawsTheSame[G any](t *testing.T, fresh func() G, draw func(G) any) {
	t.Helper()
	for way := range 3 {
		traveller, twin := fresh(), fresh()
		for step := range 4 {
			traveller = *copies(t, traveller)[way]
			if got, want := draw(traveller), draw(twin); got != want {
				t.Fatalf("%T, way %d: draw %d is %v, want %v", twin, way, step, got, want)
			}
		}
	}
}

func TestGeneratorsGoOn(t *testing.T) {
	old := func() *oldrand.Rand { return oldrand.New(oldrand.NewSource(7)) }
	drawsTheSame(t, old, func(r *oldrand.Rand) any {
		var partOfAWord [3]byte
		r.Read(partOfAWord[:])
		return [...]any{partOfAWord, r.Int63(), r.Uint64(), r.NormFloat64()} // Int63 and Uint64 use different fields
	})
	drawsTheSame(t, func() oldrand.Source { return oldrand.NewSource(7) }, func(s oldrand.Source) any { return s.Int63() })
	drawsTheSame(t, func() *oldrand.Zipf { return oldrand.NewZipf(old(), 1.1, 1, 1<<40) }, func(z *oldrand.Zipf) any { return z.Uint64() })
	for _, source := range []func() rand.Source{
		func() rand.Source { return rand.NewPCG(1, 2) },
		func() rand.Source { return rand.NewChaCha8([32]byte{1}) },
		func() rand.Source { return rand.New(rand.NewPCG(1, 2)) },
		func() rand.Source { return old() },
	} {
		drawsTheSame(t, func() *rand.Rand { return rand.New(source()) }, func(r *rand.Rand) any { return r.Uint64() })
		drawsTheSame(t, func() *rand.Zipf { return rand.NewZipf(rand.New(source()), 1.1, 1, 1<<40) }, func(z *rand.Zipf) any { return z.Uint64() })
	}
	survives(t, rand.ChaCha8{})
	drawsTheSame(t, func() *rand.ChaCha8 { return rand.NewChaCha8([32]byte{2}) }, func(c *rand.ChaCha8) any {
		var partOfAWord [3]byte
		_, _ = c.Read(partOfAWord[:])
		return partOfAWord
	})
}
