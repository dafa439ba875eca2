package transport

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/tcp"
)

type renamed struct {
	machine.Device
	name string
}

func (d renamed) Info() machine.Info {
	info := d.Device.Info()
	info.Name = d.name
	return info
}

// standIn opens TCP under another name.
func standIn(name string) opener {
	return func(env machine.Env, _ *options.Set) (machine.Device, error) {
		dev, err := tcp.Open(env)
		return renamed{dev, name}, err
	}
}

// hostWith returns a file system with one adapter for each word, such as efa or hfi1-down.
func hostWith(words string) fstest.MapFS {
	root := fstest.MapFS{}
	for i, word := range strings.Fields(words) {
		driver, down := strings.CutSuffix(word, "-down")
		if driver == "cxi" {
			root["sys/class/cxi/cxi0/device/net/hsn0/operstate"] = &fstest.MapFile{Data: []byte("up")}
			root["dev/cxi0"] = &fstest.MapFile{}
			continue
		}
		name, state := fmt.Sprint("adapter", i), "4: ACTIVE"
		if down {
			state = "1: DOWN"
		}
		dir := "sys/class/infiniband/" + name
		for file, text := range map[string]string{
			dir + "/node_type":     map[string]string{"efa": "7: unspecified", "hfi1": "1: CA", "mlx5_core": "1: CA", "ice": "4: RNIC"}[driver],
			dir + "/ports/1/state": state, dir + "/ports/1/lid": "0x7", dir + "/ports/1/gids/0": "fe80::7",
			fmt.Sprint("sys/class/infiniband_verbs/uverbs", i, "/ibdev"): name, fmt.Sprint("dev/infiniband/uverbs", i): "", "dev/hfi1_0": "",
		} {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		root[dir+"/device/driver"] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("../../../bus/pci/drivers/" + driver)}
	}
	return root
}

func unlimited() int64 { return rdma.Unlimited }

// pretend makes this a program with those tags, on a host whose libfabric has those providers.
func pretend(t *testing.T, adapters, tags, providers string) {
	oldRoot, oldBuiltIn, oldProvider := hostRoot, builtIn, openProvider
	t.Cleanup(func() { hostRoot, builtIn, openProvider = oldRoot, oldBuiltIn, oldProvider })
	t.Cleanup(func() { memlock = rdma.Memlock })
	memlock = unlimited
	t.Setenv("FI_PROVIDER", "")
	hostRoot, builtIn, openProvider = hostWith(adapters), maps.Clone(builtIn), nil
	builtIn["shm"] = standIn("shm")
	delete(builtIn, "ibverbs")
	if strings.Contains(tags, "ibverbs") {
		builtIn["ibverbs"] = func(env machine.Env, opts *options.Set) (machine.Device, error) {
			if !strings.Contains(adapters, "mlx5") && !strings.Contains(adapters, "hfi1") {
				return nil, errors.New("not InfiniBand or RoCE")
			}
			return standIn("ibverbs")(env, opts)
		}
	}
	if strings.Contains(tags, "ofi") {
		builtIn["ofi"] = standIn("ofi/any")
		openProvider = func(env machine.Env, opts *options.Set, provider string) (machine.Device, error) {
			if !slices.Contains(strings.Fields(providers), provider) {
				return nil, errors.New("no data available")
			}
			return standIn("ofi/"+provider)(env, opts)
		}
	}
}

// opened returns the devices of one of two processes, of which local are on its host.
func opened(t *testing.T, args string, local int) (names string, passedOver error) {
	t.Helper()
	s := &boot.Session{Size: 2, LocalSize: local, ListenIP: netip.MustParseAddr("127.0.0.1")}
	e, err := OpenDevices(parse(t, args), s, nil, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	for _, dev := range e.Devices {
		names += " " + dev.Info().Name
		err = errors.Join(err, dev.Close())
	}
	if err := errors.Join(err, e.Env.Pool.Close()); err != nil {
		t.Fatal(err)
	}
	return names[1:], e.PassedOver
}

func TestAdaptersForOFI(t *testing.T) {
	const all, both = "cxi efa psm2 opx verbs tcp", "ibverbs ofi"
	for _, c := range []struct{ adapters, tags, providers, args, want, says, tag string }{
		{"", "ofi", all, "", "shm tcp", "", ""},
		{"cxi", "ofi", all, "", "shm ofi/cxi tcp", "", "ofi"},
		{"efa", both, all, "", "shm ofi/efa tcp", "", "ofi"},
		{"hfi1", both, all, "", "shm ofi/psm2 ibverbs tcp", "", "ofi"},
		{"hfi1", "ofi", "opx verbs", "", "shm ofi/opx tcp", "", "ofi"},
		{"ice", both, all, "", "shm ofi/verbs tcp", "", "ofi"},
		{"mlx5_core cxi", both, all, "", "shm ofi/cxi ibverbs tcp", "", "ofi"},
		{"ice mlx5_core", both, all, "", "shm ibverbs tcp", "", "ibverbs"},
		{"hfi1-down mlx5_core", both, all, "", "shm ibverbs tcp", "", "ibverbs"},
		{"efa-down efa", "ofi", all, "", "shm ofi/efa tcp", "", "ofi"},
		{"hfi1", both, all, "+ibv-device adapter0", "shm ibverbs tcp", "", "ibverbs"},

		{"cxi", "", "", "", "shm tcp", "this host has cxi0 (Slingshot), but ofi is not built into this program: build it with CGO_ENABLED=1 go build -tags ofi", "ofi"},
		{"efa", "ibverbs", "", "", "shm tcp", "adapter0 (EFA), but ofi is not built", "ofi"},
		{"ice", "", "", "", "shm tcp", "adapter0 (iWARP), but ofi is not built", "ofi"},
		{"hfi1", "ibverbs", "", "", "shm ibverbs tcp", "adapter0 (Omni-Path), but ofi is not built", "ofi"},
		{"cxi", "ofi", "tcp verbs", "", "shm tcp", "provider cxi: no data available", "ofi"},
		{"ice-down", "ofi", all, "", "shm tcp", "adapter0 port 1 is down", "ofi"},

		{"mlx5_core cxi", "ofi", all, "+transport ofi", "ofi/cxi", "", "ofi"},
		{"cxi", "ofi", "tcp", "+transport ofi", "ofi/any", "ofi cannot open it", "ofi"},
		{"cxi", "ofi", all, "+transport tcp", "tcp", "", "ofi"},
	} {
		t.Run(strings.Join([]string{c.adapters, c.tags, c.args}, ","), func(t *testing.T) {
			pretend(t, c.adapters, c.tags, c.providers)
			got, why := opened(t, c.args, 1)
			if got != c.want || (why == nil) != (c.says == "") || !strings.Contains(fmt.Sprint(why), c.says) {
				t.Errorf("got %s and %v, want %s and %q", got, why, c.want, c.says)
			}
			if tag := WantedTag(parse(t, c.args)); tag != c.tag {
				t.Errorf("the wanted tag is %q, not %q", tag, c.tag)
			}
		})
	}
}

func TestALowMemlockLimitKeepsIWARPOut(t *testing.T) {
	pretend(t, "ice", "ofi", "verbs")
	memlock = func() int64 { return 8 << 20 }
	if got, why := opened(t, "", 1); got != "shm tcp" || !strings.Contains(fmt.Sprint(why), "it is 8192 KiB: raise it with `ulimit -l") {
		t.Errorf("got %s and %v", got, why)
	}
	hostRoot.(fstest.MapFS)["proc/self/status"] = &fstest.MapFile{Data: []byte("CapPrm:\t0000000000004000\nCapEff:\t0000000000004000\nCapBnd:\t0\n")}
	if got, why := opened(t, "", 1); got != "shm ofi/verbs tcp" || why != nil {
		t.Errorf("with CAP_IPC_LOCK, got %s and %v", got, why)
	}
	hostRoot = hostWith("efa mlx5_core")
	if tag := WantedTag(parse(t, "")); tag != "ibverbs" {
		t.Errorf("beside an adapter that can do with little, the wanted tag is %q", tag)
	}
}

type overSockets struct{ machine.Device }

func (overSockets) OverSockets() bool { return true }

func TestALibraryOnItsOwnTCPIsNoticed(t *testing.T) {
	for _, c := range []struct {
		adapters, provider string
		warns              bool
	}{{"mlx5_core", "", true}, {"mlx5_core", "tcp", false}, {"", "", false}} {
		t.Run(c.adapters+c.provider, func(t *testing.T) {
			pretend(t, c.adapters, "ofi", "")
			t.Setenv("FI_PROVIDER", c.provider)
			builtIn["ofi"] = func(env machine.Env, opts *options.Set) (machine.Device, error) {
				dev, err := standIn("ofi")(env, opts)
				return overSockets{dev}, err
			}
			if _, why := opened(t, "+transport ofi", 1); strings.Contains(fmt.Sprint(why), "adapter0 port 1, but the library") != c.warns {
				t.Errorf("got %v", why)
			}
		})
	}
}

func TestOneHostLeavesTheAdapterAlone(t *testing.T) {
	pretend(t, "efa", "ibverbs ofi", "efa")
	for args, want := range map[string]string{"": "shm tcp", "+no-shm": "ofi/efa tcp"} {
		if got, why := opened(t, args, 2); got != want || why != nil {
			t.Errorf("%q: got %s and %v, want %s", args, got, why, want)
		}
	}
}

func init() {
	programs["slingshot"] = func() {
		delete(builtIn, "ibverbs")
		hostRoot = hostWith("cxi")
		inJob((*process).ring)
	}
}

// With the tag, this has the real libfabric, whose TCP must not be taken.
func TestAutoSaysOnceThatSlingshotIsUnused(t *testing.T) {
	r := run(t, "slingshot", "+p3", "+no-shm", "8")
	wantIn(t, r.OK(t), "bytes over tcp")
	if strings.Count(r.Stderr, "cxi0 (Slingshot)") != 1 || !strings.Contains(r.Stderr, "go build -tags ofi") || !strings.Contains(r.Stderr, "falling back to TCP") {
		t.Error(r)
	}
}
