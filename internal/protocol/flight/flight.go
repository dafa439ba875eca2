// Package flight finds out when no message of some sort is on its way, on PEs that have stopped
// sending such messages unless one reaches them.
//
// Each PE counts those that it sends and receives, and a series of waves adds the counts up. Counts
// that cancel prove nothing if a message arrived behind a wave, so each PE also says whether any has
// arrived since its last answer.
package flight

// Count is one PE's account. The zero Count is ready for use.
type Count struct {
	// Stirred, if not nil, is told of the first arrival after each answer.
	Stirred func()

	balance int64
	arrived bool
}

// Sent counts n messages that this PE has sent, or is bound to send.
func (c *Count) Sent(n int) { c.balance += int64(n) }

// Arrived counts a message that this PE has dealt with.
func (c *Count) Arrived() {
	c.balance--
	if !c.arrived {
		c.arrived = true
		if c.Stirred != nil {
			c.Stirred()
		}
	}
}

// Sum is the answers of some PEs, added up. Its low half is the balance, and its high half counts the
// PEs that had an arrival.
type Sum uint64

// Answer returns this PE's part of a wave's Sum.
func (c *Count) Answer() Sum {
	answer := Sum(c.balance)
	if c.arrived {
		answer += 1 << 32
	}
	c.arrived = false
	return answer
}

// Balanced reports whether a whole wave found as many arrivals as sends. If not, some PE is stirred
// after its answer, unless a message never arrives. So the next wave can wait for that.
func (s Sum) Balanced() bool { return uint32(s) == 0 }

// Still reports whether a whole wave proves that no message is on its way.
func (s Sum) Still() bool { return s == 0 }
