package reduction

import "math"

// Loops is the reserved stream in which elements report that their loops of Iterate have ended.
var Loops = Stream{Tag: math.MinInt64 + 1}

// HasOpen reports whether a member has contributed to a stream's oldest unfinished reduction. Unlike
// Oldest, it opens no account for a stream that was never used.
func (n *Node) HasOpen(s Stream) bool { return n.ledger.Streams[s] != nil && n.Oldest(s).Begun }
