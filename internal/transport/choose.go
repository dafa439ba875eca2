package transport

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/base/ports"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/internal/transport/rdma"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/machine/shm"
	"github.com/charmgo-hpc/charmgo/machine/tcp"
)

// An opener's error wraps machine.ErrNoDevice if the hardware is absent.
type opener = func(env machine.Env, opts *options.Set) (machine.Device, error)

var builtIn = map[string]opener{
	"shm": func(env machine.Env, _ *options.Set) (machine.Device, error) { return shm.Open(env) },
	"tcp": func(env machine.Env, _ *options.Set) (machine.Device, error) { return tcp.Open(env) },
}

// openProvider opens ofi with that provider of libfabric's, or any if it is "". It
// is nil unless ofi is built in.
var openProvider func(env machine.Env, opts *options.Set, provider string) (machine.Device, error)

// Tests replace where adapters are looked for, and the limit on locked memory.
var (
	hostRoot = os.DirFS("/")
	memlock  = rdma.Memlock
)

func thisHost() rdma.Host {
	host := rdma.HostAt(hostRoot)
	host.Memlock = memlock()
	return host
}

func wantsShm(opts *options.Set, s *boot.Session) bool {
	switch options.Device.In(opts) {
	case "auto", "shm":
		return !options.NoShm.In(opts)
	case "ucx", "ofi": // a pool that is not shared can have huge pages
		return !options.NoShm.In(opts) && s.LocalSize > 1
	}
	return false
}

// open opens devices in an order that is the same on every host, so that both ends
// of a pair take the same: shm, ucx or ofi, ibverbs, tcp.
func (e *Equipment) open(opts *options.Set, s *boot.Session) error {
	name := options.Device.In(opts)
	if name != "shm" && wantsShm(opts, s) {
		if err := e.try("shm", opts); err != nil {
			return err
		}
	}
	networked := s.LocalSize < s.Size || options.NoShm.In(opts)
	if name == "auto" {
		return e.openAuto(opts, networked)
	}
	// libfabric would take a slower provider, even its own TCP, in silence.
	if name == "ofi" && networked && os.Getenv("FI_PROVIDER") == "" {
		if a, ok := thisHost().ForOFI(rdma.Wish{GIDIndex: rdma.AnyGID}); ok && e.tryAdapter(a, opts) {
			return nil
		}
	}
	dev, err := builtIn[name](e.Env, opts)
	if err != nil {
		return fmt.Errorf("+transport %s: %w", name, err)
	}
	e.Devices = append(e.Devices, dev)
	if networked && e.PassedOver == nil && OverSockets(dev) && os.Getenv(libraryChoice[name]) == "" {
		if choice, err := rdma.Choose(thisHost().Ports, rdma.Wish{GIDIndex: rdma.AnyGID}); err == nil {
			e.passOver(fmt.Errorf("this host has %s, but the library of +transport %s does not use it: check its variables and how it was built, "+
				"or choose +transport ibverbs; to mean TCP, set %s=tcp", choice.Port, name, libraryChoice[name]))
		}
	}
	return nil
}

// libraryChoice names the variable by which a user chooses for a library.
var libraryChoice = map[string]string{"ofi": "FI_PROVIDER", "ucx": "UCX_TLS"}

// OverSockets reports whether dev is that of a library which has taken its own TCP.
func OverSockets(dev machine.Device) bool {
	library, ok := dev.(interface{ OverSockets() bool })
	return ok && library.OverSockets()
}

// openAuto leaves out UCX, and libfabric but for an adapter that needs it: they open
// on any machine, if need be over a slower TCP of their own.
func (e *Equipment) openAuto(opts *options.Set, networked bool) error {
	var host rdma.Host
	if networked || builtIn["ibverbs"] != nil { // otherwise no adapter matters
		host = thisHost()
	}
	adapter, forOFI := host.ForOFI(Wish(opts))
	if forOFI && networked {
		e.tryAdapter(adapter, opts)
	}
	switch open := builtIn["ibverbs"]; {
	case open != nil && forOFI: // for peers without ofi; that it may be unusable is no news
		if dev, err := open(e.Env, opts); err == nil {
			e.Devices = append(e.Devices, dev)
		}
	case open != nil:
		if err := e.try("ibverbs", opts); err != nil {
			return err
		}
	case networked && !forOFI:
		e.passOver(idleAdapter(host))
	}
	if err := e.try("tcp", opts); err != nil {
		return err
	}
	if len(e.Devices) == 0 {
		return fmt.Errorf("no transport can be opened: %w", e.PassedOver)
	}
	return nil
}

func (e *Equipment) passOver(why error) { e.PassedOver = errors.Join(e.PassedOver, why) }

// try opens a device that the job can do without. Only a full range of ports is an error.
func (e *Equipment) try(name string, opts *options.Set) error {
	switch dev, err := builtIn[name](e.Env, opts); {
	case err == nil:
		e.Devices = append(e.Devices, dev)
	case errors.Is(err, ports.ErrFull):
		return err
	case !errors.Is(err, machine.ErrNoDevice):
		e.passOver(fmt.Errorf("%s: %w", name, err))
	}
	return nil
}

// tryAdapter opens ofi with a provider that drives a, and reports whether it could.
func (e *Equipment) tryAdapter(a rdma.OFIAdapter, opts *options.Set) bool {
	if openProvider == nil {
		e.passOver(notBuiltIn("ofi", a, a.Fault))
		return false
	}
	if a.Fault != nil {
		e.passOver(fmt.Errorf("ofi: %w", a.Fault))
		return false
	}
	var failures []string
	for _, provider := range a.Family.Providers() {
		dev, err := openProvider(e.Env, opts, provider)
		if err == nil {
			e.Devices = append(e.Devices, dev)
			return true
		}
		failures = append(failures, fmt.Sprintf("provider %s: %v", provider, err))
	}
	remedy := "if the provider is missing, build with CGO_ENABLED=1 go build -tags ofi against the libfabric that came with the adapter"
	if only := os.Getenv("FI_PROVIDER"); only != "" {
		remedy = "see that FI_PROVIDER=" + only + " allows its provider; " + remedy
	}
	e.passOver(fmt.Errorf("this host has %s, but ofi cannot open it; %s: %s", a, remedy, strings.Join(failures, "; ")))
	return false
}

// idleAdapter says how a program without ibverbs could use the host's adapter, if it has one.
func idleAdapter(host rdma.Host) error {
	choice, err := rdma.Choose(host.Ports, rdma.Wish{GIDIndex: rdma.AnyGID})
	if errors.Is(err, rdma.ErrNoDevice) {
		return nil
	}
	return notBuiltIn("ibverbs", choice.Port, err)
}

// notBuiltIn says that an adapter needs a tag, and what else is wrong with it if fault is not nil.
func notBuiltIn(tag string, adapter fmt.Stringer, fault error) error {
	remedy := fmt.Sprintf("%[1]s is not built into this program: build it with CGO_ENABLED=1 go build -tags %[1]s "+
		"(if charmrun builds it, set GOFLAGS=-tags=%[1]s), or choose +transport tcp", tag)
	if fault != nil {
		return fmt.Errorf("%w; also, %s", fault, remedy)
	}
	return fmt.Errorf("this host has %s, but %s", adapter, remedy)
}

// Wish returns what the options say of the choice of a port.
func Wish(opts *options.Set) rdma.Wish {
	return rdma.Wish{
		Device: options.VerbsDevice.In(opts), Port: options.VerbsPort.In(opts),
		GIDIndex: options.VerbsGIDIndex.In(opts), PKey: options.VerbsPKey.In(opts),
	}
}

// WantedTag returns the build tag that auto needs for this host's best adapter, or
// "" if it has none and the options name none.
func WantedTag(opts *options.Set) string {
	host := thisHost()
	if _, ok := host.ForOFI(Wish(opts)); ok {
		return "ofi"
	}
	if len(host.Ports) > 0 || Wish(opts) != (rdma.Wish{GIDIndex: rdma.AnyGID}) {
		return "ibverbs"
	}
	return ""
}
