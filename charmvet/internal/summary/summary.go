// Package summary reduces a package to what charmvet's checks need to know of it.
//
// go vet looks at one package at a time, but an entry may be declared in one, registered in a
// second and used in a third. So a summary names everything by strings, and is handed on to the
// packages that import it. It passes no judgement.
package summary

// A Package is the summary of one package.
type Package struct {
	Path      string
	UsesChare bool // it imports package chare, directly or not
	Editable  bool // it is in a module that is being worked on, and not in a dependency

	Funcs    map[string]*Func // by key
	Flows    []Flow
	Mentions []Mention
	Cargo    []Cargo
	Codecs   []Codec
}

// A Func is a function, a method or a function literal. Generic code has one for all its instances.
type Func struct {
	Key     string
	Name    string // for messages
	Top     string // the key of the declaration that it is written in
	Package string
	Starts  bool // it runs with no caller in sight: an init, a main or a test
	Method  bool
	Public  bool // another package can name it

	Names      []string // the keys of the functions that it calls or takes as values, unless to register them
	Steps      []Step
	Locks      []string // the mutexes that it leaves locked
	Unlocks    []string // those that it, or what it calls, may unlock
	Params     []Param  // the receiver first
	CopyWrites []CopyWrite
	TypeParams map[int]Role
}

// A Ref is a function that is taken as a value.
type Ref struct {
	Key   string
	Bound bool // a method value, whose receiver is not among its arguments

	// The rest is set if it has the signature of an entry.
	IsEntry bool
	Types   Types
	Made    string // tells apart the method expressions of generic code, each of which is a new value
	Expr    string // how Go spells it
	Result  bool
	Arrived string // the keys of these methods of its chare
	Regroup string
}

// Types are those of an entry's chare and argument, as far as generic code shows them.
type Types struct {
	Chare string // without type arguments; empty for a type parameter
	Exact string // empty if either has a type parameter in it
}

// Fit reports whether two entries may have the same types.
func (t Types) Fit(other Types) bool {
	fit := func(a, b string) bool { return a == b || a == "" || b == "" }
	return fit(t.Chare, other.Chare) && fit(t.Exact, other.Exact)
}

// A Value says where a func value comes from. The result of chare.Entry stands for its argument.
type Value struct {
	Refs    []Ref
	Cells   []string // parameters, results, fields and package variables
	Unknown bool
}

// A Flow puts a value in a cell.
type Flow struct {
	From Value
	To   string
}

// Escaped is the cell of the values that go where they are not followed, such as into a map, an
// interface or an exported variable.
const Escaped = "escaped"

// A Verb is what a call of the runtime does with a function.
type Verb int

// The verbs.
const (
	Registers Verb = iota + 1
	Uses
	Threads
	Borrows
	Guards
	RunsTask
	RunsBody
	RunsForClient
)

// A Mention is a function that is given to the runtime.
type Mention struct {
	Site    Site
	In      string // the key of the caller
	Verb    Verb
	Value   Value
	Types   Types
	Chained bool // a modifier that is called right on a registration
}

// A Kind is a kind of Step.
type Kind int

// The kinds. Write is to a package variable.
const (
	Call Kind = iota
	Wait
	Block
	Write
)

// A Manner is how a function is called.
type Manner int

// The manners.
const (
	Plainly Manner = iota
	Once           // by a sync.Once
	OffPE          // by chare.Go
	Shared         // by chare.ParallelFor, while the PE waits
)

// A Step is something that a function does.
type Step struct {
	Site  Site
	Kind  Kind
	What  string          // the call, operation or variable, for messages
	Held  []string        // the mutexes that are surely locked
	Needs map[string]bool // it happens only if the parameters with these cells have these values

	Callee Value
	Manner Manner
	Funcs  map[int]Value  // the arguments that are funcs
	Flags  map[int]bool   // those that are boolean constants
	Passed map[int]string // and the cells of those that are boolean parameters of the caller
}

// A Param is what a function does with one of its parameters.
type Param struct {
	Ctx, Slices     Fate
	IsCtx, HasSlice bool
	Writes          bool // to memory that it leads to, with no mutex held
	WritesTarget    bool // to the very variable that it points at
}

// A Fate is what becomes of the Ctx, or the slices, in a parameter.
type Fate struct {
	Used, Returned bool
	Keeps          []Keep
}

// A Keep is a way for a value to outlive a call, or to leave its goroutine.
type Keep struct {
	Trail []Site // the calls that lead to it, and last the place itself
	Where Where
	Param int    // for InParam
	What  string // for messages
}

// Where is the kind of a Keep.
type Where int

// The places.
const (
	ForGood     Where = iota // a package variable, a Go channel, or the runtime
	InParam                  // memory that another parameter leads to
	InOuter                  // a variable of the function around a literal
	OnGoroutine              // another goroutine
)

// A CopyWrite is a write to a value receiver that is not handed on afterwards.
type CopyWrite struct {
	Site Site
	What string
	Read bool // the method reads what it wrote
}

// A Role is why a type matters to the runtime's copying.
type Role string

// State is the role of a chare's type.
const State Role = "state"

const (
	argument Role = "argument"
	result   Role = "result"
	value    Role = "value"
	hasCodec Role = "codec" // the one role that is not of Cargo
)

// Cargo is a type that must travel, and cannot unless codecs cover its faults.
type Cargo struct {
	Site   Site
	Role   Role
	Shapes []Shape // the type's own is the first
}

// A Shape is a type within Cargo.
type Shape struct {
	ID, Name string
	Origin   string // the ID without type arguments
	Package  string // of a type that other packages can name
	Refused  bool
	Parts    []Part

	// These are the methods of a pointer to it: all, the exported ones that it declares, and those of each
	// embedded field.
	Methods, Declared []string
	Embedded          [][]string
}

// A Part leads from a Shape to another.
type Part struct {
	Path  string // as in ".name" or "[]"
	Shape int
	Field Site // zero unless it is a field in the package that has the Cargo
}

// A Codec is a call of chare.RegisterCodec.
type Codec struct {
	Type    string   // an ID or, in generic code, an Origin
	Methods []string // for an interface
}
