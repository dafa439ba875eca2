package summary

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// findMentions notes the functions that f gives to the runtime, and all that it names.
func (u *unit) findMentions(f *ssa.Function) {
	out := u.summaryOf(f)
	for instr := range instructions(f) {
		if instr, ok := instr.(ssa.CallInstruction); ok {
			c := u.callOf(instr)
			u.mention(instr, c)
			if verbs[c.name] == Registers {
				continue
			}
			out.Names = append(out.Names, c.key)
		}
		for _, v := range operands(instr) {
			if named, ok := v.(*ssa.Function); ok {
				out.Names = append(out.Names, funcKey(named))
			}
		}
	}
	slices.Sort(out.Names)
	out.Names = slices.Compact(out.Names)
}

func (u *unit) mention(instr ssa.CallInstruction, c call) {
	for _, arg := range c.args {
		verb := verbOf(c.name, arg.Type())
		if verb == 0 {
			continue
		}
		u.out.Mentions = append(u.out.Mentions, Mention{
			Site: u.siteOf(instr), In: funcKey(instr.Parent()), Verb: verb,
			Value: u.valueOf(arg), Types: typesOf(arg.Type()), Chained: u.isChained(instr, arg),
		})
	}
}

// verbOf says what a function does with an argument of some type, or returns 0.
func verbOf(name string, arg types.Type) Verb {
	chare, _ := entryTypes(arg)
	switch {
	case isMethodHandle(arg):
		return modifiers[name]
	case !is[*types.Signature](arg):
		return 0
	case verbs[name] == 0 && chare != nil && strings.HasPrefix(name, "chare."):
		return Uses
	}
	return verbs[name]
}

// isChained reports whether a modifier is called whenever the registration of its handle is.
func (u *unit) isChained(modifier ssa.Instruction, handle ssa.Value) bool {
	made, ok := handle.(*ssa.Call)
	if !ok || made.Block() != modifier.Block() {
		return false
	}
	c := u.callOf(made)
	return verbs[c.name] == Registers || returnsEntry(c.name) && u.isChained(made, c.args[0])
}
