// Package poolhook gives the runtime what package mempool keeps out of its public interface.
package poolhook

import "github.com/charmgo-hpc/charmgo/internal/base/raw"

// Skip leaves out the first n bytes of a mempool.Buffer, until that is free. Like writing, it is
// for a sole user of a buffer that is not lent. Package mempool sets it.
var Skip func(buffer raw.Pointer, n int)

// KeepApart makes a new mempool.Cache take no slab that another has used. It is for one whose slabs
// are registered with rights of their own, which would otherwise be locked twice. Package mempool sets it.
var KeepApart func(cache raw.Pointer)
