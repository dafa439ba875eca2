package rdma

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
)

// A Phase is how far one side of a connection has come. A side goes through them in
// order, and then is Closed again, in the next epoch. Neither side leads, so it does
// not matter who starts to open or to close, or whether both do.
type Phase uint8

// The phases.
const (
	Closed      Phase = iota // it has no queue pair
	Opening                  // it has one
	Ready                    // that can receive
	Established              // and so can the peer's: it may send
	Closing                  // it posts no more
	Drained                  // all that it posted has completed
)

// settled reports whether a side in this phase waits for no word from its peer.
func (p Phase) settled() bool { return p == Closed || p == Established }

// Hello is the one message of the handshake. It travels in unreliable datagrams,
// so it carries its sender's whole state, and may be lost, repeated or reordered.
type Hello struct {
	From     uint32 // the sender's rank
	Epoch    uint32 // the queue pairs that it has closed to the receiver
	Phase    Phase
	QPN, PSN uint32 // its queue pair for the receiver
	InOrder  bool   // from Ready on: the bytes of a write to that land in order of address
	Sent     uint64 // its requests that use up a receive, in all epochs
	Asks     bool   // it wants an answer
}

// after reports whether h tells of a later state than old.
func (h Hello) after(old Hello) bool {
	return cmp.Or(cmp.Compare(h.Epoch, old.Epoch), cmp.Compare(h.Phase, old.Phase)) > 0
}

const (
	helloBody = 27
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
