package object

import (
	"slices"
	"strings"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// past is what a Program knows of the one that wrote its job's checkpoint.
type past struct {
	once       sync.Once
	succession *saved.Succession // nil unless the job has restarted
}

// Succeed says what the names in the job's checkpoint mean. Every PE calls it before it looks up
// any entry, and the first one's match is called for all.
func (p *Program) Succeed(match func(registry.Roster) *saved.Succession) *saved.Succession {
	p.past.once.Do(func() {
		p.past.succession = match(p.roster)
		for now, former := range p.past.succession.Former {
			for _, name := range former {
				p.byHash[hashOf(name)] = p.byHash[hashOf(now)]
			}
		}
	})
	return p.past.succession
}

// Roster returns what is registered, for a checkpoint. Callbacks from before a restart may still
// hold an entry's former name.
func (p *Program) Roster() registry.Roster {
	if p.past.succession == nil {
		return p.roster
	}
	roster := slices.Clone(p.roster)
	for i, item := range roster {
		if item.Kind == registry.Entry {
			roster[i].Former = p.past.succession.Former[item.Name]
		}
	}
	return roster
}

// Format1Names returns the names that format 1 has for entries, where they are not today's. It
// called every instantiation of a generic function "]".
func (p *Program) Format1Names() map[string]string {
	names, namesakes := map[string]string{}, map[string]int{}
	for _, item := range p.roster {
		if e := p.byHash[hashOf(item.Name)]; item.Kind == registry.Entry && strings.HasSuffix(e.Method, "]") {
			name := e.Type.Plan.Name() + ".]"
			namesakes[name]++
			names[item.Name] = registry.Nth(name, namesakes[name])
		}
	}
	return names
}

// EntryByName returns the entry that the job's checkpoint names.
func (p *Program) EntryByName(name string) (*Entry, error) {
	e := p.byHash[hashOf(name)]
	if since := p.past.succession; since != nil && !since.Format1() && (e == nil || e.Type != nil) { // no roster has the builtins
		now, err := since.Named(registry.Entry, name)
		if err != nil {
			return nil, err
		}
		e = p.byHash[hashOf(now.Name)]
	}
	if e == nil {
		return nil, saved.ErrGone(registry.Entry, name)
	}
	return e, nil
}

// SameCallback reports whether two callbacks differ at most in that one has a former name.
func (p *Program) SameCallback(a, b ident.Callback) bool {
	e := p.byHash[a.EntryHash()]
	return e != nil && e == p.byHash[b.EntryHash()] && a.Mode() == b.Mode() && a.Target == b.Target && a.Priority == b.Priority
}
