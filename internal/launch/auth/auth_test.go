package auth

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

// tap records what is written to a connection.
type tap struct {
	net.Conn
	sent bytes.Buffer
}

func (t *tap) Write(b []byte) (int, error) {
	t.sent.Write(b)
	return t.Conn.Write(b)
}

// meet runs a dialer against Accept, and returns what Accept left unread.
func meet(t *testing.T, s Secret, dialer func(net.Conn)) (rest []byte, err error) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		dialer(client)
		_ = client.(*net.TCPConn).CloseWrite()
	}()
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	err = Accept(server, s, "test")
	rest, _ = io.ReadAll(server)
	<-done
	return rest, err
}

func TestHandshakeHidesTheSecretAndCannotBeReplayed(t *testing.T) {
	s := NewSecret()
	var wire tap
	rest, err := meet(t, s, func(conn net.Conn) {
		wire.Conn = conn
		if err := Dial(&wire, s, "test"); err != nil {
			t.Error(err)
		}
		_, _ = io.WriteString(conn, "payload")
	})
	if err != nil || string(rest) != "payload" {
		t.Fatalf("left %q, %v", rest, err)
	}
	if bytes.Contains(wire.sent.Bytes(), s[:8]) {
		t.Error("the secret was sent")
	}
	if _, err := meet(t, s, func(conn net.Conn) { _, _ = conn.Write(wire.sent.Bytes()) }); !errors.Is(err, ErrStranger) {
		t.Errorf("replay: %v", err)
	}
}

func TestStrangersAreRefused(t *testing.T) {
	s := NewSecret()
	refused := func(s Secret, purpose string) func(net.Conn) {
		return func(conn net.Conn) {
			if err := Dial(conn, s, purpose); !errors.Is(err, ErrStranger) {
				t.Errorf("Dial: %v", err)
			}
		}
	}
	for name, dialer := range map[string]func(net.Conn){
		"another secret":  refused(NewSecret(), "test"),
		"another purpose": refused(s, "other"),
		"silence":         func(net.Conn) {},
		"garbage":         func(conn net.Conn) { _, _ = io.WriteString(conn, strings.Repeat("\xff", 100)) },
		"reflection": func(conn net.Conn) {
			_, _ = io.WriteString(conn, magic+nonce())
			reply, _ := read(conn, nonceLen+len(s))
			_, _ = io.WriteString(conn, reply[nonceLen:])
		},
	} {
		if _, err := meet(t, s, dialer); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestSecretAsText(t *testing.T) {
	s := NewSecret()
	if back, err := ParseSecret(s.Reveal()); err != nil || back != s {
		t.Errorf("round trip: %v", err)
	}
	if got := fmt.Sprintf("%v %x", s, s); got != "(secret) (secret)" {
		t.Errorf("printed as %s", got)
	}
	if s.Derive("ab", "c") == s.Derive("a", "bc") {
		t.Error("labels run together")
	}
}
