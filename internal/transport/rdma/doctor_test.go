package rdma

import (
	"errors"
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

func TestDiagnose(t *testing.T) {
	free := Wish{GIDIndex: AnyGID}
	down := with(infiniBand("mlx5_0", 1), func(p *Port) { p.State = Down })
	partitioned := func(device string) Port {
		return with(infiniBand(device, 1), func(p *Port) { p.PKeys, p.CPUs = []PKey{{0, 0x7fff}, {1, 0x8001}}, "0-7" })
	}
	for name, tt := range map[string]struct {
		ports   []Port
		wish    Wish
		memlock int64
		healthy bool
		fixes   int
		says    []string
	}{
		"ready": {[]Port{roce("rxe0", 25)}, free, Unlimited, true, 0, []string{
			"rxe0 port 1: RoCE, active, 25 Gb/s", "GID 1 fe80::1 (RoCE v2)", "memlock limit: unlimited",
			"between hosts: ibverbs on rxe0 port 1, GID 5 192.0.2.1",
		}},
		"several": {[]Port{partitioned("a"), partitioned("b"), with(roce("c", 25), func(p *Port) { p.TrafficClass = 106 })}, free, Unlimited, true, 0, []string{
			"near CPUs 0-7", "  P_Key 0x7fff at index 0", "traffic class 106", "P_Key 0x8001 at index 1, and on b where",
		}},
		"no adapter":    {nil, free, 64 << 10, true, 1, []string{"RDMA ports: none", "between hosts: tcp", "ib_uverbs"}},
		"a missing one": {nil, Wish{Device: "mlx5_0", GIDIndex: AnyGID}, Unlimited, false, 1, []string{"no RDMA adapter"}},
		"port down":     {[]Port{down}, free, Unlimited, false, 1, []string{"LID 7", "between hosts: tcp", "check the cable"}},
		"low memlock":   {[]Port{roce("rxe0", 25)}, free, 64 << 10, true, 1, []string{"memlock limit: 64 KiB", "ulimit -l unlimited"}},
	} {
		report, healthy := Diagnose(Host{OS: "linux", Ports: tt.ports, Providers: true, Memlock: tt.memlock}, tt.wish)
		if healthy != tt.healthy || strings.Count(report, "to fix:") != tt.fixes {
			t.Errorf("%s: healthy is %v, want %v and %d fixes:\n%s", name, healthy, tt.healthy, tt.fixes, report)
		}
		for _, want := range tt.says {
			if !strings.Contains(report, want) {
				t.Errorf("%s: no %q in:\n%s", name, want, report)
			}
		}
	}
}

func TestDiagnoseNamesOnlyTransportsThatOpen(t *testing.T) {
	free := Wish{GIDIndex: AnyGID}
	for system, want := range map[string]string{"linux": "shm", "darwin": "tcp", "windows": "tcp"} {
		if report, _ := Diagnose(Host{OS: system}, free); !strings.Contains(report, "within this host: "+want) {
			t.Errorf("%s: want %s:\n%s", system, want, report)
		}
	}
	for _, tt := range []struct {
		root    fstest.MapFS
		drivers string
		usable  bool
	}{
		{fstest.MapFS{}, "", false},
		{fstest.MapFS{}, "rxe", true},
		{fstest.MapFS{"etc/libibverbs.d/rxe.driver": {}}, "", true},
	} {
		providers := hasProviders(tt.root, func(string) string { return tt.drivers })
		report, healthy := Diagnose(Host{OS: "linux", Ports: []Port{roce("rxe0", 25)}, Providers: providers, Memlock: Unlimited}, free)
		if healthy != tt.usable || strings.Contains(report, "hosts: ibverbs") != tt.usable || strings.Contains(report, "no provider") == tt.usable {
			t.Errorf("%v: healthy is %v:\n%s", tt, healthy, report)
		}
	}
}

func TestMemlockError(t *testing.T) {
	err := MemlockError(64<<10, 200<<10+1, syscall.ENOMEM)
	for _, want := range []string{"limit is 64 KiB", "needs 201 KiB", "ulimit -l"} {
		if !strings.Contains(err.Error(), want) || !errors.Is(err, syscall.ENOMEM) {
			t.Errorf("no %q, or no ENOMEM, in %v", want, err)
		}
	}
}

func TestDiagnoseAdaptersForOFI(t *testing.T) {
	text := func(s string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(s)} }
	slingshot := func(state string) fstest.MapFS {
		return fstest.MapFS{"sys/class/cxi/cxi0/device/net/hsn0/operstate": text(state), "dev/cxi0": {}}
	}
	adapter := func(name, driver, nodeType, state string) fstest.MapFS {
		dir := "sys/class/infiniband/" + name
		return fstest.MapFS{
			dir + "/device/driver": {Mode: fs.ModeSymlink, Data: []byte("../../../bus/pci/drivers/" + driver)},
			dir + "/node_type":     text(nodeType), dir + "/ports/1/state": text(state), dir + "/ports/1/lid": text("0x7"), dir + "/ports/1/gids/0": text("fe80::7"),
			"sys/class/infiniband_verbs/uverbs0/ibdev": text(name), "dev/infiniband/uverbs0": {}, "dev/hfi1_0": {}, "etc/libibverbs.d/any.driver": {},
		}
	}
	without := func(root fstest.MapFS, file string) fstest.MapFS {
		delete(root, file)
		return root
	}
	t.Setenv("RDMAV_DRIVERS", "")
	t.Setenv("IBV_DRIVERS", "")
	for _, tt := range []struct {
		root      fstest.MapFS
		says, fix string
	}{
		{slingshot("up"), "cxi0: Slingshot\n|hosts: ofi on cxi0 (Slingshot), if fi_info -l lists cxi; tcp for a program built without -tags ofi", ""},
		{slingshot("down"), "hosts: tcp", "cxi0 is down: check the cable and bring hsn0 up"},
		{without(slingshot("up"), "dev/cxi0"), "hosts: tcp", "/dev/cxi0 is missing"},
		{adapter("rdmap0s6", "efa", "7", "4"), "rdmap0s6 port 1: EFA, active|hosts: ofi on rdmap0s6 (EFA), if fi_info -l lists efa", ""},
		{without(adapter("rdmap0s6", "efa", "7", "4"), "etc/libibverbs.d/any.driver"), "hosts: tcp", "rdmap0s6 cannot be opened (libibverbs has no provider"},
		{adapter("opap1s0", "hfi1", "1", "4"), "port 1: Omni-Path, active|lists psm2 or opx; ibverbs or tcp for", ""},
		{adapter("hfi1_0", "hfi1", "1", "2"), "hosts: tcp", "hfi1_0 port 1 is initializing: check the cable, and that a fabric manager runs"},
		{without(adapter("hfi1_0", "hfi1", "1", "4"), "dev/hfi1_0"), "hosts: ibverbs on hfi1_0", "hfi1_0 has no /dev/hfi1_N"},
		{adapter("irdma0", "ice", "4", "4"), "irdma0 port 1: iWARP, active|hosts: ofi on irdma0 (iWARP), if fi_info -l lists verbs", ""},
		{adapter("irdma0", "ice", "4", "1"), "hosts: tcp", "irdma0 port 1 is down"},
	} {
		host := HostAt(tt.root)
		host.Memlock = Unlimited
		report, healthy := Diagnose(host, Wish{GIDIndex: AnyGID})
		if healthy != (tt.fix == "") || healthy == strings.Contains(report, "to fix: "+tt.fix) || strings.Contains(report, "ports: none") {
			t.Errorf("healthy is %v, and the fix should be %q:\n%s", healthy, tt.fix, report)
		}
		for want := range strings.SplitSeq(tt.says, "|") {
			if !strings.Contains(report, want) {
				t.Errorf("no %q in:\n%s", want, report)
			}
		}
	}
}
