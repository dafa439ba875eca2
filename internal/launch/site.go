package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/hostfile"
)

// A method is a way to start processes.
type method int

const (
	viaShell method = iota // directly on this host, and by remote shell on others
	viaSlurm
	viaMPI // the MPI launcher chooses the hosts
)

// A site is where a job may run.
type site struct {
	method method
	hosts  []hostfile.Host
}

// findSite takes what the user named before what happens to be around.
func (l *launcher) findSite() (site, error) {
	o := l.Options
	s := site{hosts: []hostfile.Host{{Name: "localhost"}}}
	file := cmp.Or(options.NodeList.In(o), os.Getenv("NODELIST"))
	var err error
	switch {
	case options.Local.In(o):
		l.noEffect("with ++local", options.NodeList, options.NodeGroup, options.MPIExec, options.RemoteShell, options.Batch, options.Copy)
	case options.MPIExec.In(o):
		s = site{viaMPI, []hostfile.Host{{Name: "(chosen by mpiexec)"}}}
		err = l.refuse("with ++mpiexec, which chooses the hosts itself; give its options in ++remote-shell",
			options.NodeList, options.NodeGroup, options.NumHosts, options.ProcessPerHost, options.AutoProvision, options.Batch, options.Copy)
	case file == "" && os.Getenv("SLURM_JOB_ID") != "":
		s.method = viaSlurm
		if err = l.refuse("with srun; give ++nodelist to use ssh", options.NodeGroup, options.RemoteShell, options.Batch, options.Copy); err == nil {
			s.hosts, err = slurmHosts()
		}
	default:
		if file = cmp.Or(file, defaultHostFile()); file != "" {
			s.hosts, err = l.readHosts(file)
		} else {
			err = l.refuse("without a host file; give ++nodelist", options.NodeGroup)
			l.noEffect("without a host file", options.RemoteShell, options.Batch, options.Copy)
		}
	}
	if err != nil {
		return s, err
	}
	if n := options.NumHosts.In(o); n > len(s.hosts) {
		return s, fmt.Errorf("++numHosts %d, but there are only %d", n, len(s.hosts))
	} else if n > 0 {
		s.hosts = s.hosts[:n]
	}
	return s, nil
}

func defaultHostFile() string {
	files := []string{"nodelist"}
	if home, err := os.UserHomeDir(); err == nil {
		files = append(files, filepath.Join(home, ".nodelist"))
	}
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && !info.IsDir() {
			return file
		}
	}
	return ""
}

func (l *launcher) readHosts(file string) ([]hostfile.Host, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the host file: %w", err)
	}
	l.verbosef("hosts are from %s", file)
	hosts, err := hostfile.Parse(file, data, options.NodeGroup.In(l.Options))
	if slices.ContainsFunc(hosts, func(h hostfile.Host) bool { return h.Speed != 0 && h.Speed != 1 }) {
		l.notef("%s: the qualifier speed is not supported and has no effect", file)
	}
	return hosts, err
}

type option interface {
	Name() string
	Given(*options.Set) bool
}

func (l *launcher) refuse(why string, opts ...option) error {
	for _, o := range opts {
		if o.Given(l.Options) {
			return errors.New(o.Name() + " cannot be used " + why)
		}
	}
	return nil
}

func (l *launcher) noEffect(why string, opts ...option) {
	for _, o := range opts {
		if o.Given(l.Options) {
			l.notef("%s has no effect %s", o.Name(), why)
		}
	}
}

// without returns s less the named hosts.
func (s site) without(gone []string) site {
	s.hosts = slices.DeleteFunc(slices.Clone(s.hosts), func(h hostfile.Host) bool { return slices.Contains(gone, h.Name) })
	return s
}

// isLocal reports whether h is this host, as this user.
func isLocal(h hostfile.Host) bool {
	self, _ := os.Hostname()
	return h.Login == "" && slices.Contains([]string{"localhost", "127.0.0.1", "::1", strings.ToLower(self)}, strings.ToLower(h.Name))
}

// isDirect reports whether h's processes can be charmrun's own children.
func isDirect(h hostfile.Host) bool {
	return isLocal(h) && h.Setup == "" && h.Ext == "" && h.Nice == 0 && h.PathFix == nil
}
