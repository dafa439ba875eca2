package chare

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/service/transfer"
)

// Loan is a zero-copy argument. It stands for a slice in the argument of a [Send]
// or a [Broadcast], and each receiver takes the data straight from the sender's
// memory into its own.
type Loan[T any] struct{ window transfer.Window }

// Lend returns a loan of src that will be taken by so many readers: 1 for a send,
// or the number of members for a broadcast. free is sent when they all have. Until
// then src must not change, and the running chare stays on its PE. A T that holds
// pointers aborts.
//
// A slice that is lent again is not registered again. Between the processes of one
// host, one from [Allocate] is the fastest.
func Lend[T any](c *Ctx, src []T, readers int, free Callback[None]) Loan[T] {
	storable[T](c, "Lend", len(src))
	return Loan[T]{c.services().Transfers.Lend(c.chare(), raw.Bytes(src), readers, free.raw)}
}

// Len returns the number of elements.
func (l Loan[T]) Len() int { return onesided.Len[T](l.window.Bytes) }

// Take fills dst from the start of the loan, and counts as one reader. A nil dst
// declines the data. dst must not be used until done is sent. done may be zero,
// and then an error aborts.
//
// A loan that is not taken yet is like a held message: it does not prevent
// quiescence.
func (l Loan[T]) Take(c *Ctx, dst []T, done Callback[error]) {
	c.services().Transfers.Take(c.chare(), l.window, raw.Bytes(dst), done.raw)
}
