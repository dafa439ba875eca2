package chare

// Span calls work. Under +trace, that shows as a span of the given name inside
// the running method. Spans may nest, and work may wait if the method may: the
// span then goes on where the method does.
func (c *Ctx) Span(name string, work func()) { c.services().Tracing.Span(c.core(), name, work) }
