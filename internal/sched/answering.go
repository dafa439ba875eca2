package sched

// Answering reports, in [Hooks.Idle], whether the PE is about to tell a wave of quiescence that it has
// no work. Housekeeping that was put off, and that quiescence must not miss, is due then.
func (p *PE) Answering() bool { return p.quiescence.probed && p.quiescence.answers.Missing() == 1 }
