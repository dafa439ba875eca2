package sched

import (
	"fmt"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mix"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
)

// A scope is the work of one Finish. A PE is in at most one at a time, and what it sends from
// there is covered: its receiver is in the scope too while it handles that.
//
// Each covered message is a token, and so is whatever covered work the layers above keep for later.
// A token has the weight of the visit that made it: a random odd number, drawn each time that a PE
// enters a scope. A visit's balance is the weights that it retired, less those that it made, modulo
// 2^64, and the scope's home adds the balances up.
//
// The sum is zero only if, for each visit in it, so are the visits that retired its tokens. The
// first visit is the home's own, so then all are. Balances may therefore come in any order and at
// any time, and only PEs that had some of the work send one.

// Scope is what one PE knows of a scope. A PE may have several for the same one.
type Scope struct {
	id    scopeID
	outer []scopeID   // the scopes that it is nested in, outermost first
	table *scopeTable // of the PE that has it

	account
	done Task // on its home, until it ends
}

// scopeID has a serial number, above the length of Scope.outer, above the home.
type scopeID uint64

const (
	scopeDepthShift  = 20
	scopeSerialShift = 26

	// MaxScopeDepth is how many of the scopes around it a scope knows.
	MaxScopeDepth = 32
)

func (id scopeID) home() int { return int(id & (1<<scopeDepthShift - 1)) }
func (id scopeID) depth() int {
	return int(id & (1<<scopeSerialShift - 1) >> scopeDepthShift)
}

func (id scopeID) String() string {
	return fmt.Sprintf("Finish %d of PE %d", id>>scopeSerialShift, id.home())
}

// Token stands for covered work that has yet to be done. Its scope cannot end until it is given to
// [PE.Resume], [PE.Swap] or [PE.Retire], once. The zero Token stands for work that is not covered.
// One may be used only in its own process; [Token.Append] takes it to another.
type Token struct {
	scope  *Scope
	weight uint64
}

// Covered reports whether t is not zero.
func (t Token) Covered() bool { return t.scope != nil }

// Part returns n of the tokens that [PE.NewTokens] made.
func (t Token) Part(n uint64) Token { return Token{t.scope, t.weight * n} }

// String names the scope of a covered token.
func (t Token) String() string { return t.scope.id.String() }

// visit is a PE's stay in one scope.
type visit struct {
	Token                 // what it makes; zero outside any scope
	made, retired  uint64 // a count, and a sum of weights
	markBytes      int
	coveredBytes   int // plainBytes for a covered message; negative outside any scope
	uncoveredBytes int // plainBytes outside any scope
	draws          uint64
}

// Covered reports whether the PE is in a scope.
func (p *PE) Covered() bool { return p.visit.scope != nil }

// In reports whether the PE is in t's scope. It may say no when it is.
func (p *PE) In(t Token) bool { return p.visit.scope == t.scope }

// Scope returns a token without weight, which only names the scope that the PE is in.
func (p *PE) Scope() Token { return Token{scope: p.visit.scope} }

// NewToken returns a token for work that the running work leaves for later.
func (p *PE) NewToken() Token {
	p.visit.made++ // outside a scope it counts for nothing
	return p.visit.Token
}

// NewTokens is NewToken for n tokens, which are retired in [Token.Part]s.
func (p *PE) NewTokens(n uint64) Token {
	p.visit.made += n
	return p.visit.Token
}

// Resume retires t, and puts the PE in its scope. The work that was running must be over. If it is
// not, call Swap.
func (p *PE) Resume(t Token) {
	if t.scope != p.visit.scope {
		p.enter(t.scope)
	}
	p.visit.retired += t.weight
}

// Swap is Resume in the middle of other work, which goes on with a Resume of the result.
func (p *PE) Swap(t Token) (outer Token) {
	outer = p.NewToken()
	p.Resume(t)
	return outer
}

// Retire gives up a token whose work will not be done.
func (p *PE) Retire(t Token) {
	if t.scope != nil {
		p.Resume(p.Swap(t))
	}
}

// Within calls f in the scope of t, which it retires.
func (p *PE) Within(t Token, f func()) {
	outer := p.Swap(t)
	f()
	p.Resume(outer)
}

// Covering returns a function that calls f in the scope that the PE is in now. It must be called once.
func (p *PE) Covering(f func()) Func {
	t := p.NewToken()
	return func() { p.Within(t, f) }
}

// Aside calls send, whose messages are not covered. It is for those that only save time or memory,
// since their receiver may be in a long method. send must do nothing else.
func (p *PE) Aside(send func()) {
	v := &p.visit
	scope, coveredBytes := v.scope, v.coveredBytes
	plainBytes := p.plainBytes
	v.scope, v.coveredBytes, p.plainBytes = nil, -1, v.uncoveredBytes
	send()
	v.scope, v.coveredBytes, p.plainBytes = scope, coveredBytes, plainBytes
}

// Adopt returns the same token in this PE's own terms. One that has waited with a node group may be in another's,
// and then each Resume of it starts a new visit.
func (p *PE) Adopt(t Token) Token {
	if t.scope != nil && t.scope.table != &p.scopes {
		t.scope = p.scopes.find(t.scope.id, raw.Bytes(t.scope.outer))
	}
	return t
}

// leaveScope comes before work that is not covered. Until then the PE stays where it is, since
// more of the same scope's work is likely.
func (p *PE) leaveScope() {
	if p.visit.scope != nil {
		p.enter(nil)
	}
}

// enter ends the visit, and starts one to a scope unless that is nil.
func (p *PE) enter(scope *Scope) {
	v := &p.visit
	if v.scope != nil {
		p.credit(v.scope, v.retired-v.made*v.weight)
	}
	v.made, v.retired = 0, 0
	if scope == nil {
		v.Token = Token{}
		v.coveredBytes, p.plainBytes = -1, v.uncoveredBytes
		return
	}
	if scope.table != &p.scopes {
		scope = p.Adopt(Token{scope: scope}).scope
	}
	v.draws++
	v.Token = Token{scope, mix.Nth(v.draws) | 1}
	v.markBytes = v.Token.markBytes()
	v.coveredBytes, p.plainBytes = max(v.uncoveredBytes-v.markBytes, -1), -1
}

// BeginScope is Swap for a new scope, whose home is this PE. done is queued when that has ended. The
// scope around it must be kept from ending until then.
func (p *PE) BeginScope(done Task) (outer Token, name fmt.Stringer) {
	s := &Scope{done: done, table: &p.scopes}
	outer = p.NewToken()
	if around := outer.scope; around != nil {
		s.outer = around.outer
		if len(s.outer) < MaxScopeDepth {
			s.outer = append(slices.Clip(s.outer), around.id)
		}
	}
	p.scopes.name(s, p.id)
	p.enter(s)
	return outer, &s.id
}

// Levels returns how many scopes t is in: its own, and those around that.
func (t Token) Levels() int {
	if t.scope == nil {
		return 0
	}
	return len(t.scope.outer) + 1
}

func (t Token) level(i int) scopeID {
	if i < len(t.scope.outer) {
		return t.scope.outer[i]
	}
	return t.scope.id
}

// Shares returns how many levels, from the outermost, two tokens have in common.
func (t Token) Shares(u Token) int {
	n := 0
	for n < min(t.Levels(), u.Levels()) && t.level(n) == u.level(n) {
		n++
	}
	return n
}

// SharedLevels is [Token.Shares] for the scope that the PE is in now.
func (p *PE) SharedLevels(t Token) int {
	now := p.visit.Token
	if now.scope == t.scope {
		return t.Levels()
	}
	n := now.Shares(t)
	if n == MaxScopeDepth && min(now.Levels(), t.Levels()) > n {
		p.Abortf("the contributions to a reduction come from calls of Finish that are nested more than %d deep", MaxScopeDepth)
	}
	return n
}

// Widen returns a token of the scope that has the PE's first so many levels.
func (p *PE) Widen(levels int) Token {
	now := p.visit.Token
	switch levels {
	case 0:
		return Token{}
	case now.Levels():
		return p.NewToken()
	}
	wide := p.scopes.find(now.level(levels-1), raw.Bytes(now.scope.outer[:levels-1]))
	inner := p.Swap(Token{scope: wide})
	kept, link := p.NewToken(), p.NewToken()
	p.Resume(inner)
	// That visit retired nothing, so nothing would make its home wait for it. The inner scope
	// holds the wide one open until the link is there.
	p.sendLink(link)
	return kept
}
