package object

// LimitSerials has the PE go round so many serial numbers.
func (pe *PE) LimitSerials(n uint64) { pe.serialsOf(pe.id).Max = n }
