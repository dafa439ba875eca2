package reduction

// Loops is the reserved stream in which elements report that their loops of Iterate have ended. It
// has a number that no section has, since programs may use every tag but one.
var Loops = Stream{Section: receiptsBit - 1}

// InSection reports whether s is one of a section.
func (s Stream) InSection() bool { return s.Section != 0 && s != Loops }

// HasOpen reports whether a member has contributed to a stream's oldest unfinished reduction. Unlike
// Oldest, it opens no account for a stream that was never used.
func (n *Node) HasOpen(s Stream) bool { return n.ledger.Streams[s] != nil && n.Oldest(s).Begun }
