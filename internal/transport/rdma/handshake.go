package rdma

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
)

// Hello is the one message of the handshake. It travels in unreliable datagrams,
// so it carries its sender's whole state, and may be lost, repeated or reordered.
type Hello struct {
	From     uint32 // the sender's rank
	QPN, PSN uint32 // the sender's queue pair for the receiver
	Ready    bool   // that queue pair can receive
	InOrder  bool   // if Ready: the bytes of a write to it land in order of address
	Waiting  bool   // the sender has not heard Ready, and wants an answer
}

const (
	helloBody = 15
	// HelloSize is the length of a sealed Hello.
	HelloSize = helloBody + sha256.Size
)

// Seal returns h with a proof that its sender knows the job's secret and meant
// it for the device at to.
func (h Hello) Seal(secret []byte, to Address) []byte {
	body, _ := binary.Append(nil, binary.LittleEndian, h) // cannot fail: every field has a fixed size
	return append(body, proof(secret, to, body)...)
}

// OpenHello decodes a datagram that reached the device at self, if its proof holds.
func OpenHello(secret []byte, self Address, datagram []byte) (h Hello, ok bool) {
	if len(datagram) != HelloSize || !hmac.Equal(datagram[helloBody:], proof(secret, self, datagram[:helloBody])) {
		return Hello{}, false
	}
	_, err := binary.Decode(datagram, binary.LittleEndian, &h)
	return h, err == nil
}

func proof(secret []byte, to Address, body []byte) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("verbs hello"))
	mac.Write(to.Nonce[:])
	mac.Write(body)
	return mac.Sum(nil)
}

// Handshake is one side of a connection. Neither side leads, so it does not
// matter who starts, or whether both do. Each repeats its Hello until Established.
type Handshake struct {
	Ready       bool // our queue pair can receive
	Established bool // and so can the peer's: we may send
}

// Receive takes in a Hello. If connect is true the caller moves its queue pair to
// RTS; then, if answer is true, it sends its own Hello.
func (s *Handshake) Receive(h Hello) (connect, answer bool) {
	connect = !s.Ready
	s.Ready = true
	s.Established = s.Established || h.Ready
	return connect, h.Waiting
}

// Hello returns the message that describes this side.
func (s *Handshake) Hello(from int, qpn, psn uint32) Hello {
	return Hello{From: uint32(from), QPN: qpn, PSN: psn, Ready: s.Ready, Waiting: !s.Established}
}
