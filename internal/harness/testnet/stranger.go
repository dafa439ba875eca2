package testnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/launch/auth"
	"github.com/charmgo-hpc/charmgo/machine"
)

// Strangers starts a job and calls at its first process's socket, which address
// finds in a device's card, in all the wrong ways. Each caller must be dropped,
// and the job go on.
func Strangers(t *testing.T, open Opener, network string, address func(card []byte) string) {
	var first machine.Device
	j := Start(t, 2, machine.Tuning{}, func(env machine.Env) (dev machine.Device, err error) {
		if dev, err = open(env); env.Rank == 0 {
			first = dev
		}
		return dev, err
	})
	dial := func() net.Conn {
		conn, err := net.Dial(network, address(first.Card()))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	dial() // and say nothing
	calls := map[string]func(net.Conn){
		"garbage":        func(c net.Conn) { io.Copy(c, bytes.NewReader(Pattern(4096, 1))) },                //nolint:errcheck // it may be dropped already
		"a false length": func(c net.Conn) { io.Copy(c, bytes.NewReader(bytes.Repeat([]byte{0xff}, 256))) }, //nolint:errcheck // likewise
		"another job": func(c net.Conn) {
			if auth.Dial(c, auth.NewSecret(), network+" to process 0") == nil {
				t.Error("another job's secret was accepted")
			}
			c.(interface{ CloseWrite() error }).CloseWrite() //nolint:errcheck // likewise
		},
	}
	for name, call := range calls {
		conn := dial()
		call(conn)
		conn.SetDeadline(time.Now().Add(hangGuard)) //nolint:errcheck // likewise
		if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
			t.Errorf("%s: the connection stays open", name)
		}
	}
	j.Run(func(n *Node) {
		if n.Send(1-n.Rank, 0, []byte("still here")); string(n.Next().Data) != "still here" {
			t.Error("the message is wrong")
		}
		n.Spin(func() bool { return n.Rank == 1 || n.Count(first.Info().Name+".strangers") >= uint64(len(calls)) })
	})
}
