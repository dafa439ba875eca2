package message

// HandleKept handles a message from Clone at once. It may have come to another PE of the process.
func (p *Port) HandleKept(m Message) {
	outer := p.s.SwapPriority(m.Priority)
	p.handlers[m.Kind](m)
	p.s.SwapPriority(outer)
}

// PassOn sends a message on as it is.
func (p *Port) PassOn(to int, m Message) {
	p.SendBytes(Envelope{to, m.Kind, m.Label, m.Priority}, m.Body)
}
