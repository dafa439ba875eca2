// Package collectives has the tests of whom broadcasts and reductions wait for, of what their tags cost,
// and of how a deadlock's report names the members that one lacks.
package collectives
