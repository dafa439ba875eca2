package chare

// The compiler inlines an internal function into a program's instance of a
// generic one only if this package has inlined it too. These instances see to
// that for the paths where a call is a large part of the cost.
var _ = func(c *Ctx, a Array[None], m func(*None, *Ctx, None)) {
	Entry(m).When(nil)
	Send(c, a.At(0), m, None{})
	Contribute(c, None{}, Sum[None](), ToAll(a, m))
	New(c, m, None{})
	Self[None](c)
	NewFuture[None](c).Get(c)
	NewChannel[None](c, a.At(0), 0).Recv(c)
	NewChannel[None](c, a.At(0), 0).Send(c, None{})
	Alltoall(c, []None{})
}
