package summary

import (
	"golang.org/x/tools/go/ssa"
)

// A call is a call instruction whose callee has been looked for within the unit.
type call struct {
	key  string      // of the callee; empty if it is not known
	name string      // the same as api.go has it, or that of a built-in function
	args []ssa.Value // the receiver first
}

func (u *unit) callOf(instr ssa.CallInstruction) call {
	common := instr.Common()
	c := call{args: common.Args}
	if common.IsInvoke() {
		c.key = objectKey(common.Method)
		c.args = append([]ssa.Value{common.Value}, common.Args...)
		if boxed, ok := u.settled(common.Value).(*ssa.MakeInterface); ok {
			if key := methodKey(boxed.X.Type(), common.Method.Pkg(), common.Method.Name()); key != "" {
				c.key, c.args[0] = key, boxed.X
			}
		}
		c.name = apiName(c.key)
		return c
	}
	switch callee := u.settled(common.Value).(type) {
	case *ssa.Builtin:
		c.name = callee.Name()
		return c
	case *ssa.Function:
		c.key = funcKey(callee)
	case *ssa.MakeClosure:
		c.key = funcKey(callee.Fn.(*ssa.Function))
		if isBound(callee) {
			c.args = append([]ssa.Value{callee.Bindings[0]}, common.Args...)
		}
	}
	c.name = apiName(c.key)
	return c
}

// settled looks through conversions, and through local variables that are set once.
func (u *unit) settled(v ssa.Value) ssa.Value {
	for seen := map[ssa.Value]bool{}; !seen[v]; {
		seen[v] = true
		if converted, ok := v.(*ssa.ChangeType); ok {
			v = converted.X
		} else if address := loaded(v); address != nil {
			p := u.placeOf(address)
			if s, ok := u.onlyStore(p); ok && s.path == p.path {
				v = s.value
			}
		}
	}
	return v
}

// isBound reports whether a closure is a method value.
func isBound(closure *ssa.MakeClosure) bool { return closure.Fn.(*ssa.Function).Parent() == nil }

// isLoopBody reports whether v is the body of a range over a func.
func isLoopBody(v ssa.Value) bool {
	closure, ok := v.(*ssa.MakeClosure)
	return ok && closure.Fn.(*ssa.Function).Synthetic == "range-over-func yield"
}

// paramsOf returns the parameters of a call's callee, as far as it has arguments for them.
func (u *unit) paramsOf(c call) []Param {
	callee := u.lookup(c.key)
	if callee == nil || len(callee.Params) != len(c.args) {
		return nil
	}
	return callee.Params
}
