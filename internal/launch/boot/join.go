package boot

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"net/netip"
	"os"
	"runtime"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
)

// What the launcher left in the environment. It is taken out at once, so that
// a child of this process is not mistaken for a member of the job.
var (
	contactText = takeEnv(EnvContact)
	rankText    = takeEnv(EnvRank)
	pmiFD       = takeEnv("PMI_FD")
	underPMI    = contactText == "" && pmiFD != ""
	// The schedulers' variables stay, so Join sets envAlone for such a child.
	alone = os.Getenv(envAlone) != ""
)

// envAlone makes a process ignore that it is one of a scheduler's several tasks.
const envAlone = "CHARMGO_ALONE"

func takeEnv(name string) string {
	value := os.Getenv(name)
	_ = os.Unsetenv(name)
	return value
}

// Launched reports whether this process is one of a launcher's.
func Launched() bool { return contactText != "" || underPMI }

// Join waits until every process of the job has called it. It returns nil, nil
// in a process that was started alone. If the job fails before it has begun,
// Join exits the process and leaves the explanation to the launcher.
func Join(opts *options.Set) (*Session, error) {
	if !Launched() {
		if alone {
			return nil, nil
		}
		return nil, checkAlone(os.Getenv)
	}
	_ = os.Setenv(envAlone, "1")
	if underPMI {
		return joinPMI(opts)
	}
	contact, err := parseContact(contactText)
	if err != nil {
		return nil, err
	}
	rank, err := launcherRank(rankText, os.Getenv)
	if err != nil {
		return nil, err
	}
	return join(contact, rank, opts, nil)
}

func join(contact Contact, rank int, opts *options.Set, finish func(code int) int) (*Session, error) {
	if finish == nil {
		finish = func(code int) int { return code }
	}
	l, err := contact.dial()
	if err != nil {
		return nil, err
	}
	s := &Session{
		Rank: rank, HostTimeout: contact.HostTimeout, link: l, finish: finish, grace: options.Grace.In(opts),
		replies: make(chan message, 1), commands: make(chan Command, 1),
		stopAsked: make(chan struct{}), ended: make(chan struct{}), released: make(chan struct{}),
	}
	l.send(message{Kind: kindHello, Rank: rank, Text: hostname(), Hash: binaryID(), Count: runtime.GOMAXPROCS(0)})
	m, err := l.receive()
	if err != nil {
		return nil, fmt.Errorf("lost the launcher while joining: %w", err)
	}
	if m.Kind != kindWelcome || rank >= len(m.Names) {
		l.close()
		os.Exit(s.finish(m.Code))
	}
	s.Size, s.PPN, s.Hosts, s.Host = len(m.Names), m.Count, m.Names, m.Names[rank]
	s.Secret = contact.Ticket.Derive("secret", string(m.Data))
	for r, host := range s.Hosts {
		if host == s.Host {
			if r == rank {
				s.LocalRank = s.LocalSize
			}
			s.LocalSize++
		}
	}
	go s.listen()
	if s.ListenIP, err = s.listenIP(options.Interface.In(opts), m.Text); err != nil {
		s.End(1, err.Error())
		os.Exit(s.Leave(""))
	}
	return s, nil
}

// listenIP picks the address that reaches the coordinator. On the coordinator's
// own host any does, so there it takes the one that other hosts used.
func (s *Session) listenIP(choice, usedByOthers string) (netip.Addr, error) {
	addr := addrPort(s.link.conn.LocalAddr()).Addr()
	if used, err := netip.ParseAddr(usedByOthers); err == nil && sameHost(s.link.conn) {
		addr = used
	}
	if choice != "" {
		addrs, err := localAddrs(choice)
		if err != nil {
			return addr, err
		}
		addr = addrs[0]
	}
	if s.LocalSize == s.Size {
		addr = loopback
	}
	return addr, nil
}

func hostname() string {
	name, err := os.Hostname()
	if err != nil {
		return "localhost"
	}
	return name
}

// binaryID hashes the executable's size and its start, which holds the headers
// and Go's build ID. It is 0 if the file cannot be read.
func binaryID() uint64 {
	f, err := os.Open("/proc/self/exe") // still right if the file was replaced
	if err != nil {
		path, _ := os.Executable()
		if f, err = os.Open(path); err != nil {
			return 0
		}
	}
	defer f.Close()
	h := sha256.New()
	if info, err := f.Stat(); err == nil {
		fmt.Fprint(h, info.Size())
	}
	_, _ = io.CopyN(h, f, 32<<10)
	return binary.BigEndian.Uint64(h.Sum(nil))
}
