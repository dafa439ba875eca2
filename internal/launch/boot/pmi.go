package boot

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/pmi"
)

const (
	keyHost    = "charmgo-host-"
	keyContact = "charmgo-contact"
)

// joinPMI has process 0 start a coordinator, and uses PMI only to tell the
// others where that is.
func joinPMI(opts *options.Set) (*Session, error) {
	fd, err := strconv.Atoi(pmiFD)
	if err != nil {
		return nil, fmt.Errorf("PMI_FD is %q, not a descriptor", pmiFD)
	}
	client, err := pmi.Open(os.NewFile(uintptr(fd), "PMI_FD"), os.Getenv("PMI_RANK"), os.Getenv("PMI_JOBID"))
	if err != nil { // Flux, for one, has only PMI-1
		if os.Getenv("PMI_SIZE") == "1" {
			return nil, nil
		}
		return nil, fmt.Errorf("%w; %s", err, useLauncher)
	}
	if err := client.Put(keyHost+strconv.Itoa(client.Rank), hostname()); err != nil {
		return nil, err
	}
	if err := fence(client, opts); err != nil {
		return nil, err
	}
	var coordinator *Coordinator
	if client.Rank == 0 {
		if coordinator, err = coordinatePMI(client, opts); err != nil {
			return nil, err
		}
	}
	if err := fence(client, opts); err != nil {
		return nil, err
	}
	text, err := client.Get(keyContact)
	if err != nil {
		return nil, err
	}
	contact, err := parseContact(text)
	if err != nil {
		return nil, err
	}
	return join(contact, client.Rank, opts, func(code int) int {
		if coordinator != nil {
			coordinator.Close()
			code = coordinator.Outcome().Code
		}
		_ = client.Finalize() // the exit code is settled
		return code
	})
}

// fence has a time limit because srun lets tasks wait for one that has exited.
func fence(client *pmi.Client, opts *options.Set) error {
	done := make(chan error, 1)
	go func() { done <- client.Fence() }()
	select {
	case err := <-done:
		return err
	case <-time.After(options.Timeout.In(opts)):
		return fmt.Errorf("some of the %d processes did not reach Main within %v (++timeout)", client.Size, options.Timeout.In(opts))
	}
}

func coordinatePMI(client *pmi.Client, opts *options.Set) (*Coordinator, error) {
	cfg := Config{
		Size: client.Size, PPN: options.PPN.In(opts),
		Interface: options.Interface.In(opts), HostTimeout: options.HostTimeout.In(opts), Timeout: options.Timeout.In(opts),
		WarnAfter: options.WarnAfter.In(opts),
		Print:     func(text string) { fmt.Fprintln(os.Stderr, strings.TrimSuffix(text, "\n")) },
	}
	cfg.OnEnd = func(o Outcome) {
		if o.Stopped {
			o.Message = "stopped as asked; go on with +restart " + o.Checkpoint
		}
		if o.Message != "" {
			cfg.Print(o.Message)
		}
	}
	for rank := range client.Size {
		host, err := client.Get(keyHost + strconv.Itoa(rank))
		if err != nil {
			return nil, err
		}
		cfg.Remote = cfg.Remote || host != hostname()
	}
	pes := options.PEs.In(opts)
	if pes > 0 && !options.PPN.Given(opts) {
		cfg.PPN = min(max(pes/cfg.Size, 1), options.MaxPPN)
	}
	cfg.TraceFile = options.Trace.In(opts)
	c, err := Coordinate(cfg)
	if err != nil {
		return nil, err
	}
	if pes > 0 && pes != cfg.Size*cfg.PPN {
		c.End(Outcome{Code: 2, Message: fmt.Sprintf("charmgo: +p%d does not fit: the launcher started %d processes, and ++ppn is %d", pes, cfg.Size, cfg.PPN)})
	}
	contact := c.Contact()
	contact.Addrs = contact.Addrs[:min(len(contact.Addrs), 16)] // a PMI value is short
	return c, client.Put(keyContact, contact.Encode())
}
