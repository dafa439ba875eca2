package object

import (
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Tokens keeps a token on each chare on which a service will later run a method, so that the method
// is in the Finish that asked for it. A token moves with its chare, and is retired if that ends.
type Tokens struct {
	pe     *PE
	tokens Attachment[sched.Token]
}

// AddTokens adds one such place to each chare. doing is for the report of a deadlock, as in "is in AtSync".
func AddTokens(pe *PE, doing string) *Tokens {
	t := &Tokens{pe: pe}
	t.tokens = AddPart[sched.Token](pe, tokenPart{t})
	pe.AddHooks(Hooks{Report: func(r *Report) { t.report(r, doing) }})
	return t
}

// Put gives ch, which has none, a token of the Finish that the PE is in, if any.
func (t *Tokens) Put(ch *Chare) {
	if t.pe.s.Covered() {
		*t.tokens.Make(ch) = t.pe.s.NewToken()
	}
}

// Take removes ch's token. That is zero if it has none.
func (t *Tokens) Take(ch *Chare) sched.Token {
	if token := t.tokens.Take(ch); token != nil {
		return *token
	}
	return sched.Token{}
}

// Swap is [sched.PE.Swap] for ch's token, which it replaces with another.
func (t *Tokens) Swap(ch *Chare) (outer sched.Token) {
	s, token := t.pe.s, t.tokens.Of(ch)
	if token == nil {
		return s.Swap(sched.Token{})
	}
	outer = s.Swap(*token)
	*token = s.NewToken()
	return outer
}

func (t *Tokens) report(r *Report, doing string) {
	for c := range t.pe.Collections {
		for _, ch := range c.live {
			if token := t.tokens.Of(ch); token != nil {
				r.AddCovered(*token, "elements", func() string { return ch.String() + " " + doing })
			}
		}
	}
}

// tokenPart is the Part of Tokens. A checkpoint has no Finish, so it saves nothing.
type tokenPart struct{ *Tokens }

func (p tokenPart) Pack(ch *Chare, wire []byte) []byte { return p.Take(ch).Append(wire) }

func (p tokenPart) Unpack(ch *Chare, wire []byte) { *p.tokens.Make(ch), _ = p.pe.s.OpenToken(wire) }

func (tokenPart) Save(*Chare, *saved.Chare, *saved.Writer) {}

func (tokenPart) Load(*Chare, *saved.Chare, *saved.Reader) {}

func (p tokenPart) End(ch *Chare, inheritance []byte) []byte {
	p.pe.s.Retire(p.Take(ch))
	return inheritance
}
