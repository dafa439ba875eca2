package snapshot

import (
	"fmt"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// This file finds what a checkpoint names in the program, which may have been rebuilt since.

func (l *loader) run() {
	run := saved.ReadHead[saved.Run](l.r)
	if !l.r.Require(l.r.Succession == nil) {
		return
	}
	l.pe.LoadRun(l.r, run)
	l.s.Sections.SetSerial(run.LastSection)
	format1, program := l.manifest.Version == 1, l.pe.Program()
	l.pe.Combiner().SameCallback = program.SameCallback
	l.r.Succession = program.Succeed(func(roster registry.Roster) *saved.Succession {
		if format1 {
			return saved.FromFormat1(program.Format1Names())
		}
		return run.Succession(roster, l.manifest.Program, options.SameOrder.Given(l.pe.Job().Options))
	})
	if assumed := l.r.Succession.Assumed; len(assumed) > 0 && l.pe.ID() == 0 {
		l.pe.Job().Log.Warn().Msgf("another build wrote the checkpoint, and these are right only if they are declared in the order of then (%s says so): %s",
			options.SameOrder.Name(), strings.Join(assumed, ", "))
	}
	l.savedRun = run
	l.savedRun.Roster = nil
}

// checkMeanings fails if part n holds a value that would mean something else in this program.
func (l *loader) checkMeanings(n int) error {
	suspects := l.r.Succession.Suspects
	if len(suspects) == 0 {
		return nil
	}
	part, err := l.manifest.Open(l.dir, n)
	if err != nil {
		return err
	}
	defer part.Close()
	var patterns [][]byte
	for _, s := range suspects {
		patterns = append(patterns, s.Bytes)
	}
	found, err := part.Search(saved.KindRun, patterns) // the roster has every name
	if err != nil || found < 0 {
		return err
	}
	return suspects[found].Err
}

func (l *loader) typ(name string) *object.Type {
	if since := l.r.Succession; !since.Format1() {
		now, err := since.Named(registry.ChareType, name)
		if !l.r.Check(err) {
			return nil
		}
		name = now.Name
	}
	t := l.types[name]
	if t == nil {
		l.r.Check(saved.ErrGone(registry.ChareType, name))
	}
	return t
}

func (l *loader) placement(head *saved.Collection) ident.Placement {
	n := int(head.Placement - ident.FirstCustom)
	if !l.r.Require(head.Placement >= 0) || n < 0 {
		return head.Placement
	}
	var err error
	if since := l.r.Succession; !since.Format1() {
		var now registry.Item
		now, err = since.Numbered(registry.Placement, n)
		n = now.Number
	} else if n >= len(l.pe.Program().Placements()) {
		err = saved.ErrGone(registry.Placement, head.PlacementFunc)
	}
	if err != nil {
		l.r.Check(fmt.Errorf("for an array of %s, %w", head.Type, err))
	}
	return ident.FirstCustom + ident.Placement(n)
}
