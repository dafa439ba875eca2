// Package auth lets the two ends of a connection prove that they know a job's
// secret, without sending it.
//
//	dialer   -> magic, nonce
//	acceptor -> nonce, MAC("accept", purpose, both nonces)
//	dialer   -> MAC("dial", purpose, both nonces)
//
// The roles in the MACs stop reflection, and the nonces replay. What follows
// the handshake is neither encrypted nor signed.
package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Timeout bounds a handshake. It is long because the peer may be one of many
// processes that share a CPU. Closing the connection ends a handshake at once.
const Timeout = 30 * time.Second

const (
	magic    = "charmgo1"
	nonceLen = 16
)

// ErrStranger means that the peer does not know the secret.
var ErrStranger = errors.New("the peer is not part of this job")

// A Secret is shared by the processes of one job.
type Secret [32]byte

// NewSecret returns a random secret.
func NewSecret() (s Secret) {
	rand.Read(s[:])
	return s
}

// ParseSecret is the inverse of Reveal.
func ParseSecret(text string) (Secret, error) {
	b, err := hex.DecodeString(text)
	if err != nil || len(b) != len(Secret{}) {
		return Secret{}, errors.New("malformed secret")
	}
	return Secret(b), nil
}

// Reveal returns the secret as text.
func (s Secret) Reveal() string { return hex.EncodeToString(s[:]) }

// Format keeps the secret out of logs.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "(secret)") }

// Derive returns a value that depends on s and the labels, and tells nothing
// about s. It serves for further secrets and for names private to a job.
func (s Secret) Derive(labels ...string) Secret {
	mac := hmac.New(sha256.New, s[:])
	for _, l := range labels {
		mac.Write(append(binary.AppendUvarint(nil, uint64(len(l))), l...))
	}
	return Secret(mac.Sum(nil))
}

// Dial proves s on a connection that this side opened, and checks the peer's
// proof. Both sides must give the same purpose. It reads no byte beyond the
// handshake, and leaves conn without a deadline.
func Dial(conn net.Conn, s Secret, purpose string) error {
	return handshake(conn, func() error {
		mine := nonce()
		if _, err := io.WriteString(conn, magic+mine); err != nil {
			return err
		}
		theirs, err := read(conn, nonceLen)
		if err != nil {
			return err
		}
		if err := expect(conn, s.Derive("accept", purpose, mine, theirs)); err != nil {
			return err
		}
		proof := s.Derive("dial", purpose, mine, theirs)
		_, err = conn.Write(proof[:])
		return err
	})
}

// Accept is the other side of Dial. A stranger can make it wait for Timeout,
// so call it on a goroutine of its own.
func Accept(conn net.Conn, s Secret, purpose string) error {
	return handshake(conn, func() error {
		hello, err := read(conn, len(magic)+nonceLen)
		if err != nil {
			return err
		}
		if hello[:len(magic)] != magic {
			return ErrStranger
		}
		theirs, mine := hello[len(magic):], nonce()
		proof := s.Derive("accept", purpose, theirs, mine)
		if _, err := conn.Write(append([]byte(mine), proof[:]...)); err != nil {
			return err
		}
		return expect(conn, s.Derive("dial", purpose, theirs, mine))
	})
}

func handshake(conn net.Conn, steps func() error) error {
	err := conn.SetDeadline(time.Now().Add(Timeout))
	if err == nil {
		err = steps()
	}
	if err != nil {
		return fmt.Errorf("handshake with %v: %w", conn.RemoteAddr(), err)
	}
	_ = conn.SetDeadline(time.Time{}) // fails only on a closed connection, which its next use reports
	return nil
}

func nonce() string {
	var b [nonceLen]byte
	rand.Read(b[:])
	return string(b[:])
}

func read(r io.Reader, n int) (string, error) {
	b := make([]byte, n)
	_, err := io.ReadFull(r, b)
	return string(b), err
}

func expect(r io.Reader, want Secret) error {
	got, err := read(r, len(want))
	if err == nil && !hmac.Equal([]byte(got), want[:]) {
		return ErrStranger
	}
	return err
}
