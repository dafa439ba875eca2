package rdma

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
)

// A Family is a kind of adapter that libfabric drives, and that the verbs
// transport cannot, or only slowly.
type Family uint8

// The families, best first.
const (
	Slingshot Family = iota
	EFA
	OmniPath
	IWARPFamily
)

func (f Family) String() string { return name(f, "Slingshot", "EFA", "Omni-Path", "iWARP") }

// Providers returns the libfabric providers that drive the family, in libfabric's order.
func (f Family) Providers() []string {
	return [...][]string{Slingshot: {"cxi"}, EFA: {"efa"}, OmniPath: {"psm2", "opx"}, IWARPFamily: {"verbs"}}[f]
}

// An OFIAdapter is an adapter, or one of its ports, that is for the ofi transport.
type OFIAdapter struct {
	Device string
	Family Family
	Fault  error // why it cannot be used, and what to do; nil if it can
}

func (a OFIAdapter) String() string { return fmt.Sprintf("%s (%s)", a.Device, a.Family) }

// scanOFI lists those adapters under root, given the ports that Scan has found there.
func scanOFI(root fs.FS, ports []Port) []OFIAdapter {
	var all []OFIAdapter
	dirs, _ := fs.Glob(root, "sys/class/cxi/cxi*") // the pattern is valid
	for _, dir := range dirs {
		all = append(all, OFIAdapter{path.Base(dir), Slingshot, slingshotFault(root, dir)})
	}
	for _, p := range ports {
		// udev renames adapters, so only the driver tells.
		driver, _ := fs.ReadLink(root, path.Join("sys/class/infiniband", p.Device, "device/driver"))
		switch {
		case path.Base(driver) == "efa":
			all = append(all, OFIAdapter{p.Device, EFA, verbsFault(p)})
		case path.Base(driver) == "hfi1":
			all = append(all, OFIAdapter{p.Device, OmniPath, omniPathFault(root, p)})
		case p.Link == IWARP:
			all = append(all, OFIAdapter{p.Device, IWARPFamily, verbsFault(p)})
		}
	}
	return all
}

func slingshotFault(root fs.FS, dir string) error {
	device := path.Base(dir)
	if _, err := fs.Stat(root, "dev/"+device); err != nil {
		return fmt.Errorf("/dev/%s is missing: load the adapter's drivers, and give this container the device", device)
	}
	links, _ := fs.Glob(root, dir+"/device/net/*") // the pattern is valid
	if len(links) > 0 && read(root, links[0], "operstate") == "down" {
		return fmt.Errorf("%s is down: check the cable and bring %s up", device, path.Base(links[0]))
	}
	return nil
}

// verbsFault judges a port whose provider reaches it through libibverbs.
func verbsFault(p Port) error {
	switch {
	case p.Inaccessible != nil:
		_, err := p.Usable(AnyGID)
		return err
	case p.State != Active:
		return fmt.Errorf("%s is %s: check the cable and bring its network interface up (rdma link show)", p, p.State)
	}
	return nil
}

func omniPathFault(root fs.FS, p Port) error {
	if p.State != Active {
		return fmt.Errorf("%s is %s: check the cable, and that a fabric manager runs (opainfo)", p, p.State)
	}
	if files, _ := fs.Glob(root, "dev/hfi1_[0-9]*"); len(files) == 0 { // the pattern is valid
		return fmt.Errorf("%s has no /dev/hfi1_N: give this container the device", p.Device)
	}
	return nil
}

// ForOFI returns the adapter that auto gives to the ofi transport, if there is one.
// A port that ibverbs drives well goes before an iWARP adapter, and before one
// with a fault. A wish for an adapter or a port is a wish for ibverbs.
func (h Host) ForOFI(wish Wish) (OFIAdapter, bool) {
	if wish.Device != "" || wish.Port != 0 {
		return OFIAdapter{}, false
	}
	others := slices.DeleteFunc(slices.Clone(h.Ports), func(p Port) bool { return h.adapterOf(p) != nil })
	_, noVerbs := Choose(others, wish)
	candidates := slices.Clone(h.OFIAdapters)
	for i, a := range candidates {
		// These register their own buffers, some only when a peer first sends, and cannot do with fewer.
		if a.Fault == nil && (a.Family == EFA || a.Family == IWARPFamily) && h.Memlock < comfortableMemlock && !h.exempt {
			candidates[i].Fault = fmt.Errorf("%s needs a memlock limit of %d KiB, and it is %d KiB: %s", a, comfortableMemlock>>10, h.Memlock>>10, raiseMemlock)
		}
	}
	candidates = slices.DeleteFunc(candidates, func(a OFIAdapter) bool {
		return noVerbs == nil && (a.Family == IWARPFamily || a.Fault != nil)
	})
	if len(candidates) == 0 {
		return OFIAdapter{}, false
	}
	slices.SortStableFunc(candidates, func(a, b OFIAdapter) int { return cmp.Compare(a.Family, b.Family) })
	sound := slices.IndexFunc(candidates, func(a OFIAdapter) bool { return a.Fault == nil })
	return candidates[max(sound, 0)], true
}

// adapterOf returns nil for a port that is not for ofi.
func (h Host) adapterOf(p Port) *OFIAdapter {
	if i := slices.IndexFunc(h.OFIAdapters, func(a OFIAdapter) bool { return a.Device == p.Device }); i >= 0 {
		return &h.OFIAdapters[i]
	}
	return nil
}
