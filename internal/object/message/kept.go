package message

// PassOn sends the running message on as it is.
func (p *Port) PassOn(to int, m Message) {
	p.SendBytes(Envelope{to, m.Kind, m.Label, m.Priority}, m.Body)
}

// PassOnKept is PassOn for a message from [Port.Keep].
func (p *Port) PassOnKept(to int, m Message) { p.s.Within(m.Token, func() { p.PassOn(to, m) }) }
