package registry

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// The kinds of thing that a program registers. Checkpoints hold these words.
const (
	Entry     = "entry"
	ChareType = "chare type"
	Reducer   = "reducer"
	Placement = "placement"
	Readonly  = "readonly"
	Type      = "registered type"
	Sentinel  = "sentinel error"
)

// An Item describes one registered thing, so that another run can find it again.
type Item struct {
	Kind   string
	Name   string // what records know it by; namesakes have #2, #3 and so on, in order
	Number int    // its place among those of its Kind

	Of     string // the types that it works on
	Called string // its name in the source, which no build changes; "" for a function literal
	Symbol string // tells it from others of that name in any build; may be ""
	Mark   string // tells it from others within one build, apart from closures of one function
	Detail uint64 // may tell those apart, but may also differ from run to run

	Former []string // names that it had in earlier builds, and that saved values may still hold
}

// A Roster is items in the order of their registration.
type Roster []Item

var enlisted = struct {
	sync.Mutex
	roster    Roster
	kinds     map[string]int
	namesakes map[[2]string]int
}{kinds: map[string]int{}, namesakes: map[[2]string]int{}}

// Enlist adds item to the process's roster, and returns it with its Number and a Name of its own.
func Enlist(item Item) Item {
	enlisted.Lock()
	defer enlisted.Unlock()
	name := [2]string{item.Kind, item.Name}
	enlisted.namesakes[name]++
	item.Name = Nth(item.Name, enlisted.namesakes[name])
	item.Number = enlisted.kinds[item.Kind]
	enlisted.kinds[item.Kind]++
	enlisted.roster = append(enlisted.roster, item)
	return item
}

var once sync.Map

// EnlistOnce is Enlist for a thing that may be registered again, to no effect.
func EnlistOnce[T comparable](thing T, item Item) {
	_, again := once.LoadOrStore(thing, nil)
	if !again {
		Enlist(item)
	}
}

// Nth returns the name of the nth namesake, from 1.
func Nth(name string, n int) string {
	if n == 1 {
		return name
	}
	return fmt.Sprint(name, "#", n)
}

// Enlisted returns the roster so far, which the caller must not change.
func Enlisted() Roster {
	enlisted.Lock()
	defer enlisted.Unlock()
	return slices.Clip(enlisted.roster)
}

// Fingerprint differs between processes in which one name or number means different things.
func (r Roster) Fingerprint() (sum uint64) {
	for _, item := range r {
		if strings.Contains(item.Name, "#") {
			sum += Hash(fmt.Sprintln(item.Kind, item.Name, item.Mark))
		}
		if item.Kind == Placement || item.Kind == Readonly { // messages know these by number
			sum += Hash(fmt.Sprintln(item.Kind, item.Name, item.Number))
		}
	}
	// Only the order of details counts, since a process may capture values of its own.
	for _, twins := range r.groups(byMark) {
		for rank, i := range r.byDetail(twins) {
			sum += Hash(fmt.Sprintln(r[i].Kind, r[i].Name, rank))
		}
	}
	return sum
}

// FuncItem describes a function, and is named by its symbol. F must be a func type.
func FuncItem[F any](kind, of string, function F) Item {
	f := reflect.ValueOf(function)
	symbol := symbolOf(f.Pointer())
	item := Item{Kind: kind, Name: symbol, Of: of, Mark: symbol, Detail: KeyOf(function).captured()}
	name, lasting := sourceName(f)
	if lasting {
		item.Called = name
	}
	if lasting && !InGenericCode(f) && !strings.Contains(symbol, ordinalSign) {
		item.Symbol = symbol
	}
	return item
}

// TypeItem describes a type, given its name in checkpoints and a hash of its layout.
func TypeItem(kind string, t reflect.Type, name string, layout uint64) Item {
	// A type's place among the others does not depend on where the program was loaded.
	place := reflect.ValueOf(t).Pointer() - reflect.ValueOf(reflect.TypeFor[int]()).Pointer()
	return Item{Kind: kind, Name: name, Of: name, Called: name, Symbol: fmt.Sprintf("%x", layout), Mark: fmt.Sprintf("%x", place)}
}

// SiteItem describes something that has no function, by the place that called SiteItem's caller.
func SiteItem(kind, name string) Item {
	var pc [1]uintptr
	runtime.Callers(3, pc[:])
	site, _ := runtime.CallersFrames(pc[:]).Next()
	folder, rest := splitPath(site.Function)
	pkg, _, _ := strings.Cut(rest, ".")
	return Item{Kind: kind, Name: name, Of: name, Called: name, Symbol: folder + pkg, Mark: fmt.Sprintf(siteMark, path.Base(site.File), site.Line, site.Function)}
}

const siteMark = "%q %d %s"

// site returns the place in the Mark of a SiteItem.
func (item *Item) site() (file string, line int) {
	_, _ = fmt.Sscanf(item.Mark, siteMark, &file, &line, new(string)) // any other mark has none
	return file, line
}

// Fieldless returns a type's name without the fields of an unnamed struct, which a rebuild may add to.
func Fieldless(name string) string {
	if before, _, found := strings.Cut(name, "struct { "); found {
		return before + "struct"
	}
	return name
}
