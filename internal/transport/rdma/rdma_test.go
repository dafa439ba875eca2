package rdma

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func raw(s string) [16]byte { return netip.MustParseAddr(s).As16() }

func roce(device string, gbps float64) Port {
	return Port{Device: device, Number: 1, Link: RoCE, State: Active, Gbps: gbps, GIDs: []GID{
		{Index: 0, Type: GIDRoCEv1, Raw: raw("fe80::1")},
		{Index: 1, Type: GIDRoCEv2, Raw: raw("fe80::1")},
		{Index: 2, Type: GIDRoCEv1, Raw: raw("192.0.2.1")},
		{Index: 3, Type: GIDRoCEv2, Raw: raw("2001:db8::1")},
		{Index: 5, Type: GIDRoCEv2, Raw: raw("192.0.2.1")},
	}}
}

func infiniBand(device string, number int) Port {
	return Port{Device: device, Number: number, State: Active, LID: 7, Gbps: 100, GIDs: []GID{{Raw: raw("fe80::7")}}}
}

func with(p Port, change func(*Port)) Port {
	change(&p)
	return p
}

func TestChoose(t *testing.T) {
	down := with(infiniBand("a", 1), func(p *Port) { p.State = Down })
	firstGIDs := func(n int) Port { return with(roce("a", 25), func(p *Port) { p.GIDs = p.GIDs[:n] }) }
	free := Wish{GIDIndex: AnyGID}
	for name, tt := range map[string]struct {
		ports []Port
		wish  Wish
		port  string
		gid   int
	}{
		"RoCE v2 over IPv4 first": {[]Port{roce("a", 25)}, free, "a port 1", 5},
		"then routable IPv6":      {[]Port{firstGIDs(4)}, free, "a port 1", 3},
		"then link-local":         {[]Port{firstGIDs(3)}, free, "a port 1", 1},
		"then RoCE v1":            {[]Port{firstGIDs(1)}, free, "a port 1", 0},
		"InfiniBand before RoCE":  {[]Port{roce("a", 400), infiniBand("b", 1)}, free, "b port 1", 0},
		"the fastest":             {[]Port{roce("a", 25), roce("b", 100)}, free, "b port 1", 5},
		"by name among equals":    {[]Port{roce("b", 25), roce("a", 25)}, free, "a port 1", 5},
		"past a dead port":        {[]Port{down, infiniBand("a", 2)}, free, "a port 2", 0},
		"as wished":               {[]Port{infiniBand("a", 1), roce("b", 25)}, Wish{"b", 1, 2, 0}, "b port 1", 2},
	} {
		got, err := Choose(tt.ports, tt.wish)
		if err != nil || got.Port.String() != tt.port || got.GID.Index != tt.gid {
			t.Errorf("%s: got %v, %v, %v; want %s, GID %d", name, got.Port, got.GID, err, tt.port, tt.gid)
		}
	}
}

func TestCandidates(t *testing.T) {
	otherPartition := with(infiniBand("f", 1), func(p *Port) { p.PKeys = []PKey{{0, 0x8002}} })
	slow := with(infiniBand("c", 1), func(p *Port) { p.Gbps = 40 })
	ports := []Port{infiniBand("d", 1), infiniBand("a", 1), infiniBand("a", 2), roce("b", 100), slow, otherPartition}
	for devices, want := range map[string]string{"": "a1 d1 ", "a": "a1 ", "d,c, a,d": "d1 c1 a1 "} {
		choices, err := Candidates(ports, Wish{Device: devices, GIDIndex: AnyGID})
		got := ""
		for _, c := range choices {
			got += fmt.Sprint(c.Port.Device, c.Port.Number, " ")
		}
		if got != want || err != nil {
			t.Errorf("+ibv-device %q: got %s, %v; want %s", devices, got, err, want)
		}
	}
}

func TestPartition(t *testing.T) {
	for name, tt := range map[string]struct {
		table        []PKey
		wanted, want int
	}{
		"the default one":              {[]PKey{{0, 0xffff}, {1, 0x8001}}, 0, 0},
		"past a limited default":       {[]PKey{{0, 0x7fff}, {1, 0x0005}, {2, 0x8007}}, 0, 2},
		"whatever the table's order":   {[]PKey{{0, 0x7fff}, {1, 0x8007}, {2, 0x8003}}, 0, 2},
		"as wished":                    {[]PKey{{0, 0xffff}, {3, 0x8001}}, 0x8001, 3},
		"as wished, without the bit":   {[]PKey{{0, 0xffff}, {3, 0x8001}}, 1, 3},
		"full, where the port is both": {[]PKey{{0, 0x0001}, {1, 0x8001}}, 1, 1},
	} {
		port := with(infiniBand("a", 1), func(p *Port) { p.PKeys = tt.table })
		if got, err := Choose([]Port{port}, Wish{PKey: tt.wanted}); err != nil || got.PKey.Index != tt.want {
			t.Errorf("%s: got %v, %v; want index %d", name, got.PKey, err, tt.want)
		}
	}
	for want, keys := range map[string][2]uint16{"the peer's is 0x8002": {0x8001, 0x8002}, "limited members": {0x7fff, 0x7fff}} {
		if _, err := (Local{Address: Address{PKey: keys[0]}}).PathTo(Address{PKey: keys[1]}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTrafficClass(t *testing.T) {
	const forced, manager = "sys/class/infiniband/a/tc/1/traffic_class", "sys/kernel/config/rdma_cm/a/ports/1/default_roce_tos"
	for want, files := range map[int]map[string]string{
		0:   {forced: "src_ip=192.0.2.9,tclass=8\n"},
		106: {forced: "Global tclass=106\nsrc_ip=192.0.2.9,tclass=8\n", manager: "96\n"},
		96:  {forced: "", manager: "96\n"},
	} {
		files["sys/class/infiniband/a/node_type"] = "1: CA\n"
		files["sys/class/infiniband/a/ports/1/link_layer"] = "Ethernet\n"
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := Scan(root)[0].TrafficClass; got != want {
			t.Errorf("got %d from %q, want %d", got, files, want)
		}
	}
}

func TestChooseSaysWhatToFix(t *testing.T) {
	if _, err := Choose(nil, Wish{}); !errors.Is(err, ErrNoDevice) {
		t.Errorf("no ports: got %v", err)
	}
	ib, eth, free := infiniBand("a", 1), roce("a", 25), Wish{GIDIndex: AnyGID}
	for want, tt := range map[string]struct {
		port Port
		wish Wish
	}{
		"a port 1 is down: check the cable and the switch": {with(ib, func(p *Port) { p.State = Down }), free},
		"bring its network interface up":                   {with(eth, func(p *Port) { p.State = Down }), free},
		"(initializing, LID 7): start a subnet manager":    {with(ib, func(p *Port) { p.State = Initialized }), free},
		"(active, LID 0): start a subnet manager":          {with(ib, func(p *Port) { p.LID = 0 }), free},
		"an IP address":                            {with(eth, func(p *Port) { p.GIDs = nil }), free},
		"is iWARP, not InfiniBand or RoCE":         {with(eth, func(p *Port) { p.Link = IWARP }), free},
		"cannot be opened (denied)":                {with(eth, func(p *Port) { p.Inaccessible = errors.New("denied") }), free},
		"+ibv-device b; this host has a port 1":    {eth, Wish{Device: "b"}},
		"+ibv-device b;":                           {eth, Wish{Device: "a,b", GIDIndex: AnyGID}},
		"want names with a comma between":          {eth, Wish{Device: "a,", GIDIndex: AnyGID}},
		"+ibv-pkey 0x8001; it has [P_Key 0xffff":   {ib, Wish{PKey: 0x8001}},
		"a full member of no partition":            {with(ib, func(p *Port) { p.PKeys = []PKey{{0, 0x7fff}} }), free},
		"+ibv-port 2;":                             {eth, Wish{Port: 2}},
		"no GID at +ibv-gid-index 4; it has GID 0": {eth, Wish{GIDIndex: 4}},
	} {
		_, err := Choose([]Port{tt.port}, tt.wish)
		if err == nil || errors.Is(err, ErrNoDevice) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPathTo(t *testing.T) {
	ib := Local{
		Address: Address{GID: raw("fe80::7"), LID: 7, MTU: 4096, PKey: 0xffff, Reads: 16},
		Tuning:  Tuning{ServiceLevel: 3, TrafficClass: 106},
		Port:    2, InitiatorReads: 8,
	}
	peer := Address{GID: raw("fe80::9"), LID: 9, MTU: 2048, PKey: 0x7fff, Reads: 4}
	want := Path{
		Route: Route{Port: 2, ServiceLevel: 3, DLID: 9},
		MTU:   4, MaxReads: 4, MaxDestReads: 16, Timeout: 18, Retries: 6, MinRNRTimer: 8, ReceiverRetries: 7,
	}
	check := func(name string, l Local, remote Address, want Path) {
		t.Helper()
		if got, err := l.PathTo(remote); err != nil || got != want {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", name, got, err, want)
		}
	}
	check("InfiniBand routes by LID alone", ib, peer, want)

	want.Global, want.DGID, want.HopLimit, want.TrafficClass = true, peer.GID, 64, 106
	virtual := ib
	virtual.Global = true
	check("a port that demands a GRH", virtual, peer, want)

	peer.GID = raw("fec0::9")
	want.DGID = peer.GID
	check("another subnet", ib, peer, want)

	eth := ib
	eth.Link, eth.GIDType, eth.GID, eth.GIDIndex, eth.MTU, eth.Tuning.Timeout = RoCE, GIDRoCEv2, raw("192.0.2.1"), 3, 256, 14
	peer.Link, peer.GIDType, peer.GID, peer.Reads = RoCE, GIDRoCEv2, raw("192.0.2.2"), 128
	want.DLID, want.DGID, want.SGIDIndex, want.MTU, want.MaxReads, want.Timeout = 0, peer.GID, 3, 1, 8, 14
	check("RoCE routes by GID", eth, peer, want)

	v1, v6 := peer, peer
	v1.GIDType, v6.GID = GIDRoCEv1, raw("2001:db8::2")
	for _, stranger := range []Address{ib.Address, v1, v6} {
		if _, err := eth.PathTo(stranger); err == nil {
			t.Errorf("RoCE v2 over IPv4 reaches %+v", stranger)
		}
	}
}

func TestTuning(t *testing.T) {
	for _, bad := range []Tuning{{MTU: 1500}, {ServiceLevel: 16}, {TrafficClass: 256}, {Timeout: 32}, {Timeout: -1}} {
		if bad.Check() == nil {
			t.Errorf("%+v passed", bad)
		}
	}
	if err := (Tuning{4096, 15, 255, 31}).Check(); err != nil {
		t.Error(err)
	}
	for asked, want := range map[int]uint16{0: 1024, 512: 512, 2048: 0} {
		if got, err := (Tuning{MTU: asked}).PortMTU(3); got != want || (err != nil) != (want == 0) {
			t.Errorf("+ibv-mtu %d on a port of 1024: got %d, %v", asked, got, err)
		}
	}
}

func TestAddressRoundTrip(t *testing.T) {
	a := Address{raw("192.0.2.1"), [8]byte{1}, 2, 3, 1024, 0x8001, RoCE, GIDRoCEv2, true, 4, true}
	wire := a.Marshal()
	if got, err := ParseAddress(wire); err != nil || got != a {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, bad := range [][]byte{nil, wire[1:], append(wire, 0), make([]byte, len(wire))} {
		if _, err := ParseAddress(bad); err == nil {
			t.Errorf("%x passed", bad)
		}
	}
}

func TestHelloNeedsTheSecret(t *testing.T) {
	secret, to := []byte("secret"), Address{Nonce: [8]byte{1}}
	h := Hello{From: 1, QPN: 2, PSN: 3, Phase: Ready, Sent: 1 << 40}
	sealed := h.Seal(secret, to)
	if got, ok := OpenHello(secret, to, sealed); !ok || got != h {
		t.Fatalf("got %+v, %v", got, ok)
	}
	refuse := func(what string, secret []byte, self Address, datagram []byte) {
		if _, ok := OpenHello(secret, self, datagram); ok {
			t.Errorf("accepted %s", what)
		}
	}
	refuse("another job's", []byte("other"), to, sealed)
	refuse("another device's", secret, Address{}, sealed)
	for i := range sealed {
		changed := slices.Clone(sealed)
		changed[i] ^= 1
		refuse("a changed byte", secret, to, changed)
		refuse("a prefix", secret, to, sealed[:i])
	}
}

func TestScan(t *testing.T) {
	root := fstest.MapFS{"dev/infiniband/uverbs0": {}}
	for name, text := range map[string]string{
		"_verbs/uverbs0/ibdev":               "mlx5_0",
		"_verbs/uverbs1/ibdev":               "mlx5_1",
		"/efa_0/node_type":                   "7: unspecified",
		"/efa_0/ports/1/state":               "4: ACTIVE",
		"/mlx5_0/node_type":                  "1: CA",
		"/mlx5_0/ports/1/link_layer":         "InfiniBand",
		"/mlx5_0/ports/1/state":              "4: ACTIVE",
		"/mlx5_0/ports/1/lid":                "0x1f",
		"/mlx5_0/ports/1/rate":               "100 Gb/sec (4X EDR)",
		"/mlx5_0/ports/1/gids/0":             "fe80:0000:0000:0000:0000:0000:0000:0007",
		"/mlx5_0/ports/1/gids/1":             "fe80:0000:0000:0000:0000:0000:0000:0000",
		"/mlx5_0/ports/1/pkeys/0":            "0x7fff",
		"/mlx5_0/ports/1/pkeys/1":            "0x8000",
		"/mlx5_0/ports/1/pkeys/2":            "0x8012",
		"/mlx5_0/device/local_cpulist":       "0-7,16-23",
		"/mlx5_1/node_type":                  "1: CA",
		"/mlx5_1/ports/1/link_layer":         "Ethernet",
		"/mlx5_1/ports/1/state":              "1: DOWN",
		"/mlx5_1/ports/1/gids/0":             "0000:0000:0000:0000:0000:0000:0000:0000",
		"/mlx5_1/ports/1/gids/2":             "0000:0000:0000:0000:0000:ffff:c000:0201",
		"/mlx5_1/ports/1/gid_attrs/types/2":  "IB/RoCE v1",
		"/mlx5_1/ports/1/gids/10":            "0000:0000:0000:0000:0000:ffff:c000:0201",
		"/mlx5_1/ports/1/gid_attrs/types/10": "RoCE v2",
		"/mlx5_1/ports/1/gid_attrs/ndevs/10": "eth0",
	} {
		root["sys/class/infiniband"+name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	want := []Port{
		{Device: "efa_0", Number: 1, Link: OtherLink, State: Active},
		{Device: "mlx5_0", Number: 1, State: Active, LID: 31, Gbps: 100, GIDs: []GID{{Raw: raw("fe80::7")}},
			PKeys: []PKey{{0, 0x7fff}, {2, 0x8012}}, CPUs: "0-7,16-23"},
		{Device: "mlx5_1", Number: 1, Link: RoCE, State: Down, GIDs: []GID{
			{2, GIDRoCEv1, raw("192.0.2.1"), ""}, {10, GIDRoCEv2, raw("192.0.2.1"), "eth0"},
		}},
	}
	got := Scan(root)
	for i := range got {
		if (got[i].Inaccessible == nil) != (got[i].Device == "mlx5_0") {
			t.Errorf("%s: inaccessible: %v", got[i], got[i].Inaccessible)
		}
		got[i].Inaccessible = nil
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %#v\nwant %#v", got, want)
	}
}
