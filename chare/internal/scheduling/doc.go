// Package scheduling has the tests of the promises in docs/scheduling.md. They count turns, not time.
package scheduling
