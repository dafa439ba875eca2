// Probe is a job without PEs. Its first argument says what it does.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/affinity"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
)

func main() {
	mode, args := os.Args[1], os.Args[2:]
	switch mode {
	case "usage":
		os.Exit(number(args[0]))
	case "absent": // the first to get here leaves
		if os.Mkdir("absent", 0o700) == nil {
			return
		}
	case "late":
		fmt.Println("pid", os.Getpid())
		time.Sleep(time.Hour)
	}
	opts, err := options.Process()
	check(err)
	s, err := boot.Join(opts)
	check(err)
	if s == nil {
		fmt.Println("alone")
		return
	}
	if err := act(s, opts, mode, args); err != nil {
		s.End(1, err.Error())
	}
	<-s.Ended()
	os.Exit(s.Leave(""))
}

func act(s *boot.Session, opts *options.Set, mode string, args []string) error {
	last := s.Rank == s.Size-1
	switch mode {
	case "where":
		fmt.Printf("rank %d/%d ppn %d host %s local %d/%d ip %v\n", s.Rank, s.Size, s.PPN, s.Host, s.LocalRank, s.LocalSize, s.ListenIP)
	case "args":
		fmt.Printf("%q %q\n", args, opts.Args())
	case "env":
		fmt.Printf("%q\n", os.Getenv(args[0]))
	case "stdin":
		in, err := io.ReadAll(os.Stdin)
		check(err)
		fmt.Printf("%d read %q\n", s.Rank, in)
	case "lines":
		for i := range number(args[0]) { // in pieces, as fmt.Print calls would
			fmt.Printf("%d %d ", s.Rank, i)
			fmt.Println(strings.Repeat(strconv.Itoa(s.Rank), number(args[1])))
		}
		fmt.Print("unfinished")
	case "pin":
		pin, _, err := affinity.Plan(opts, s, s.PPN)
		if err != nil {
			return err
		}
		runtime.LockOSThread()
		for lane := range s.PPN {
			check(pin(lane))
		}
	case "end":
		s.End(number(args[0]), strings.Join(args[1:], " "))
		return nil
	case "exit":
		if last {
			os.Exit(number(args[0]))
		}
		s.Lost("the peer's connection closed")
		return nil
	case "mismatch":
		_, err := s.Exchange(uint64(s.Rank), nil)
		return err
	case "stuck":
		s.End(3, "the cause")
		time.Sleep(time.Hour)
	case "wait":
		return wait(s, opts)
	}
	cards, err := s.Exchange(1, []byte{byte(s.Rank)})
	if err == nil && cards[s.Size-1][0] != byte(s.Size-1) {
		err = fmt.Errorf("wrong cards: %v", cards)
	}
	if err == nil && last {
		s.End(0, "")
	}
	return err
}

// wait runs until the job is ended from outside, with a checkpoint now and then.
func wait(s *boot.Session, opts *options.Set) error {
	if s.Rank == 0 && s.Checkpointed("saved", false) {
		return nil
	}
	if _, err := s.Exchange(1, nil); err != nil {
		return err
	}
	fmt.Printf("pid %d rank %d/%d host %s secret %s options %q\n", os.Getpid(), s.Rank, s.Size, s.Host, s.Secret.Reveal(), opts.Args())
	for {
		select {
		case <-s.Commands():
			s.Say(fmt.Sprintf("dump of %d\nits second line", s.Rank))
			if s.Rank == 0 && os.Getenv("PROBE_IDLE") == "until-dump" {
				s.Checkpointed("saved", false)
			}
		case <-time.After(20 * time.Millisecond):
			if s.Rank == 0 && os.Getenv("PROBE_IDLE") == "" {
				s.Checkpointed("saved", false)
			}
		case <-s.Ended():
			return nil
		}
	}
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	check(err)
	return n
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
