package saved

import (
	"encoding/binary"
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// A Succession says what the names and numbers in a checkpoint mean in this program.
//
// Records are translated as they are read. The program's own values cannot be: a Callback holds
// the hash of a name, a Placement, an Option and a Readonly hold numbers, and an interface holds a
// type's name or an error's text. Where one of those has changed its meaning, no value may hold it.
type Succession struct {
	// Former has the names that saved callbacks may hold for an entry, by its name today.
	Former map[string][]string
	// Suspects are what no value in the checkpoint may hold.
	Suspects []Suspect
	// Assumed names the things that only their order has identified.
	Assumed []string

	named    map[name]*registry.Fate // nil for format 1
	numbered map[number]*registry.Fate
}

// A Suspect is bytes that a file has if it holds a certain value, and why it then cannot be used.
type Suspect struct {
	Bytes []byte
	Err   error
}

type name struct{ kind, name string }

type number struct {
	kind   string
	number int
}

// EntryHash returns what a Callback holds for the entry of a name.
func EntryHash(name string) uint64 { return registry.Hash(name) &^ ident.ModeMask }

// SetRoster notes what the running program has registered.
func (run *Run) SetRoster(roster registry.Roster) {
	for _, item := range roster {
		run.Roster = append(run.Roster, Registered(item))
	}
	if roster.NeedsBuild() {
		run.Build = checkpoint.Build()
	}
}

// FromFormat1 returns the succession of a checkpoint that has no roster, so that its names are
// taken on trust. renamed has the name that an entry had then, by its name today.
func FromFormat1(renamed map[string]string) *Succession {
	s := &Succession{Former: map[string][]string{}}
	for now, was := range renamed {
		s.Former[now] = []string{was}
	}
	return s
}

// Format1 reports whether the checkpoint has no roster.
func (s *Succession) Format1() bool { return s.named == nil }

// Succession compares the run's roster with today's. program is the one that wrote the checkpoint.
func (run *Run) Succession(today registry.Roster, program string, sameOrder bool) *Succession {
	earlier := make(registry.Roster, len(run.Roster))
	for i, item := range run.Roster {
		earlier[i] = registry.Item(item)
	}
	inUse := map[uint64]bool{}
	for _, item := range today {
		if item.Kind == registry.Entry {
			inUse[EntryHash(item.Name)] = true
		}
	}
	s := &Succession{Former: map[string][]string{}, named: map[name]*registry.Fate{}, numbered: map[number]*registry.Fate{}}
	trust := registry.Trust{
		SameBuild: run.Build != "" && run.Build == checkpoint.Build(),
		SameOrder: sameOrder,
		Move:      registry.Move{From: program, To: checkpoint.Program()},
	}
	for _, f := range today.Match(earlier, trust) {
		s.named[name{f.Was.Kind, f.Was.Name}] = &f
		s.numbered[number{f.Was.Kind, f.Was.Number}] = &f
		if f.Assumed {
			s.Assumed = append(s.Assumed, f.Was.Kind+" "+f.Was.Name)
		}
		switch f.Was.Kind {
		case registry.Entry:
			s.followCallbacks(&f, inUse)
		case registry.Placement:
			s.suspectNumber(&f, "a Placement", "NewPlacement", "/chare.Placement")
			s.suspectNumber(&f, "an Option", "NewPlacement", "/chare.optionKind") // also in a type defined over Option
		case registry.Readonly:
			s.suspectNumber(&f, "a Readonly", "NewReadonly", "/chare.Readonly[")
		case registry.Type, registry.Sentinel:
			s.suspectName(&f)
		}
	}
	return s
}

func (s *Succession) followCallbacks(f *registry.Fate, inUse map[uint64]bool) {
	for _, was := range append([]string{f.Was.Name}, f.Was.Former...) {
		hash := EntryHash(was)
		var err error
		switch {
		case f.Doubt:
			err = errDoubt("a Callback to", f.Was)
		case f.Now == nil && !inUse[hash], f.Now != nil && f.Now.Name == was:
			continue // one to an entry that is gone aborts if it is used
		case inUse[hash]:
			err = fmt.Errorf("it has a Callback to %s, which is now the name of another entry; %s", was, useOldBuild)
		default:
			s.Former[f.Now.Name] = append(s.Former[f.Now.Name], was)
			continue
		}
		// The mode is in the lowest byte. A block is little-endian, and a lone number big-endian.
		s.Suspects = append(s.Suspects,
			Suspect{binary.LittleEndian.AppendUint64(nil, hash)[1:], err},
			Suspect{binary.BigEndian.AppendUint64(nil, hash)[:7], err})
	}
}

// suspectNumber suspects every handle of a kind, by the name of its type, if f's number has changed.
func (s *Succession) suspectNumber(f *registry.Fate, handle, maker, typeName string) {
	switch {
	case f.Doubt:
		s.Suspects = append(s.Suspects, Suspect{[]byte(typeName), errDoubt(handle+" value, which may stand for", f.Was)})
	case f.Now == nil || f.Now.Number != f.Was.Number:
		err := fmt.Errorf("it has %s value, which may hold the number of the %s %s, and that has changed; call %s in the order of before, with new ones last",
			handle, f.Was.Kind, f.Was.Name, maker)
		s.Suspects = append(s.Suspects, Suspect{[]byte(typeName), err})
	}
}

func (s *Succession) suspectName(f *registry.Fate) {
	switch {
	case f.Doubt:
		s.Suspects = append(s.Suspects, Suspect{[]byte(f.Was.Called), errDoubt("a value of", f.Was)})
	case f.Now != nil && f.Now.Name != f.Was.Name:
		err := fmt.Errorf("it has a value of the %s %s, which has changed places with a namesake; register them in the order of before", f.Was.Kind, f.Was.Name)
		s.Suspects = append(s.Suspects, Suspect{[]byte(f.Was.Called), err})
	}
}

// Named returns what a record means by a name.
func (s *Succession) Named(kind, was string) (registry.Item, error) {
	return successor(s.named[name{kind, was}])
}

// Numbered returns what a record means by a number.
func (s *Succession) Numbered(kind string, was int) (registry.Item, error) {
	return successor(s.numbered[number{kind, was}])
}

func successor(f *registry.Fate) (registry.Item, error) {
	switch {
	case f == nil:
		return registry.Item{}, ErrMalformed
	case f.Doubt:
		return registry.Item{}, errDoubt("a record that needs", f.Was)
	case f.Now == nil:
		return registry.Item{}, ErrGone(f.Was.Kind, f.Was.Name)
	}
	return *f.Now, nil
}

var goneFormats = map[string]string{
	registry.Entry:     "it has a message for %s, which is not an entry of this program",
	registry.ChareType: "it has chares of type %s, which has no entries in this program",
	registry.Reducer:   "it has a reduction by %s, which this program does not give to NewReducer",
	registry.Placement: "it has the placement %s, which this program does not give to NewPlacement",
	registry.Readonly:  "it has a Readonly[%s] that this program does not declare",
}

// ErrGone returns the error for something that a record needs, and the program no longer has.
func ErrGone(kind, name string) error { return fmt.Errorf(goneFormats[kind], name) }

const useOldBuild = "restart with the build that wrote the checkpoint"

var lastingNames = map[string]string{
	registry.Entry:     "Any build knows a named method or function that keeps its package and receiver, and is named outside generic code",
	registry.Reducer:   "Any build knows a named function that keeps its package and receiver",
	registry.Placement: "Any build knows a named function that keeps its package and receiver",
	registry.ChareType: "Any build can tell types apart that have different names",
	registry.Type:      "Any build can tell types apart that have different names",
	registry.Readonly:  "Any build can tell readonlies apart that have different types",
	registry.Sentinel:  "Any build can tell errors apart that have different texts",
}

func errDoubt(what string, was registry.Item) error {
	return fmt.Errorf("it has %s the %s %s, and this program cannot be sure which of its own that is; %s, or add %s if those for %s are registered in the same order as then. %s",
		what, was.Kind, was.Name, useOldBuild, options.SameOrder.Name(), was.Of, lastingNames[was.Kind])
}
