package message

// HandleKept handles a message from [Port.Keep] at once. Another PE of the process may have kept it.
func (p *Port) HandleKept(m Message) {
	priority, token := p.s.SwapPriority(m.Priority), p.s.Swap(m.Token)
	p.handlers[m.Kind](Message{Kind: m.Kind, Label: m.Label, Priority: m.Priority, Body: m.Body})
	p.s.Resume(token)
	p.s.SwapPriority(priority)
}

// PassOn sends the running message on as it is.
func (p *Port) PassOn(to int, m Message) {
	p.SendBytes(Envelope{to, m.Kind, m.Label, m.Priority}, m.Body)
}

// PassOnKept is PassOn for a message from [Port.Keep].
func (p *Port) PassOnKept(to int, m Message) { p.s.Within(m.Token, func() { p.PassOn(to, m) }) }
