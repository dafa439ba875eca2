package sched

import (
	"sync"
	"sync/atomic"
	"time"
)

// A PE tells a scope's home its first balance when it next polls or runs out of work. After that it
// lets balances add up for a share of the time that it has known the scope. So reports are few however
// the work comes, and the last is late by little.
const (
	lingerShare = 8
	maxLinger   = 200 * time.Microsecond
)

// The labels of kindBalance.
const (
	labelBalance uint16 = iota
	labelLink           // see [PE.Widen]
)

// account is a PE's balance in a scope.
type account struct {
	_       [0]atomic.Int64 // aligns balance on 32-bit processors
	balance uint64          // of all its visits; on the home, the sum. The watcher reads it

	owing bool          // it is in debts
	since time.Duration // its first report; 0 before that
	pe    *PE           // once it has been owing

	// Under the lock of debts:
	place    int
	reported uint64 // what balance was at the last report
}

// debts is the scopes whose homes a PE has yet to tell. The watcher does so during a long method.
type debts struct {
	mu        sync.Mutex
	scopes    []*Scope
	byWatcher uint64 // reports that the PE has yet to count as sent
}

// credit adds a balance to a scope's.
func (p *PE) credit(s *Scope, balance uint64) {
	publish(&s.balance, s.balance+balance)
	switch {
	case s.done != nil:
		if s.balance == 0 {
			delete(p.scopes.begun, s.id)
			p.Defer(s.done)
			s.done = nil
		}
	case !s.owing && balance != 0:
		p.owe(s)
	}
}

func (p *PE) owe(s *Scope) {
	d := &p.debts
	s.owing, s.pe = true, p
	d.mu.Lock()
	s.place = len(d.scopes)
	d.scopes = append(d.scopes, s)
	d.mu.Unlock()
	if s.since == 0 {
		p.Lazily((*reportTask)(s))
	} else {
		p.InBackground(min((p.Now()-s.since)/lingerShare, maxLinger), (*reportTask)(s))
	}
}

type reportTask Scope

func (t *reportTask) Run() {
	if t.owing {
		t.pe.report((*Scope)(t))
	}
}

func (p *PE) report(s *Scope) {
	d := &p.debts
	d.mu.Lock()
	last := len(d.scopes) - 1
	d.scopes[s.place] = d.scopes[last]
	d.scopes[s.place].place = s.place
	d.scopes[last] = nil
	d.scopes = d.scopes[:last]
	change := s.takeChange()
	p.sent += d.byWatcher
	d.byWatcher = 0
	d.mu.Unlock()
	s.owing = false
	if s.since == 0 {
		s.since = max(p.Now(), 1)
	}
	if change != 0 {
		p.SendWords(s.id.home(), Head(kindBalance, labelBalance), uint64(s.id), change)
	}
}

// takeChange returns what the next report must say. The caller holds the lock of debts.
func (a *account) takeChange() uint64 {
	before := a.reported
	a.reported = atomic.LoadUint64(&a.balance)
	return a.reported - before
}

// reportAll comes before an answer to a wave of quiescence, which must count every report.
func (p *PE) reportAll() {
	for len(p.debts.scopes) > 0 {
		p.report(p.debts.scopes[0])
	}
}

// reportFor is report for another goroutine, with its own router. The scopes stay listed.
func (d *debts) reportFor(r *router) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.scopes {
		change := s.takeChange()
		if change == 0 {
			continue
		}
		w := Writer{data: make([]byte, span(2*wordBytes))}
		body := w.frame(Head(kindBalance, labelBalance), 2*wordBytes)
		PutWord(body, 0, uint64(s.id))
		PutWord(body, 1, change)
		r.sendCopy(s.id.home(), w.data, false)
		d.byWatcher++
	}
}

// sendLink has a token retired on its scope's home. The PE's own scope lasts until then.
func (p *PE) sendLink(link Token) {
	p.Send(link.scope.id.home(), Head(kindBalance, labelLink), p.NewToken().Append(link.Append(nil)))
}

func (p *PE) onBalance(label uint16, b []byte) {
	if label == labelLink {
		link, rest := p.OpenToken(b)
		inner, _ := p.OpenToken(rest)
		p.Resume(link)
		p.Resume(inner)
		return
	}
	id := scopeID(Word(b, 0))
	s := p.scopes.begun[id]
	if s == nil {
		p.Abortf("%v returned before all of its work was done, which is a fault in the runtime", id)
	}
	p.credit(s, Word(b, 1))
}
