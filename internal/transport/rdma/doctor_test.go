package rdma

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

func TestDiagnose(t *testing.T) {
	free := Wish{GIDIndex: AnyGID}
	down := with(infiniBand("mlx5_0", 1), func(p *Port) { p.State = Down })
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
