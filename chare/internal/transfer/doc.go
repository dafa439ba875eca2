// Package transfer holds the tests of chare's regions, direct channels and
// zero-copy arguments.
package transfer
