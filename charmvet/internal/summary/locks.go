package summary

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A mutex is known by the name of its variable or field. To take two for one can only hide a finding.

// anyMutex stands for one without a name.
const anyMutex = "a mutex"

// Release returns the mutexes that are still surely held after some may have been unlocked.
func Release(held, unlocked []string) (rest []string) {
	for _, mutex := range held {
		same := func(other string) bool { return other == mutex || other == anyMutex || mutex == anyMutex }
		if !slices.ContainsFunc(unlocked, same) {
			rest = append(rest, mutex)
		}
	}
	return rest
}

func (u *unit) mutexName(v ssa.Value) string {
	v = u.settled(v)
	if loaded(v) != nil {
		v = loaded(v)
	}
	switch v := u.outer(v).(type) {
	case *ssa.Global:
		return globalName(v)
	case *ssa.Alloc:
		if v.Comment != "new" && v.Comment != "complit" {
			return v.Comment
		}
	case *ssa.IndexAddr:
		return u.mutexName(v.X)
	case *ssa.FieldAddr:
		if field, owner := fieldOf(v.X.Type(), v.Field); field != nil && owner != "" {
			return owner + "." + field.Name()
		}
	}
	return anyMutex
}

// locking returns the mutexes that a call surely leaves locked, and those that it may unlock.
func (u *unit) locking(instr ssa.CallInstruction) (locks, unlocks []string) {
	c := u.callOf(instr)
	switch callee := u.lookup(c.key); {
	case slices.Contains(lockers, c.name):
		return []string{u.mutexName(c.args[0])}, nil
	case slices.Contains(unlockers, c.name):
		return nil, []string{u.mutexName(c.args[0])}
	case callee != nil:
		locks, unlocks = callee.Locks, slices.Clone(callee.Unlocks)
	case c.name == "" && len(c.args) == 0 && instr.Common().Signature().Results().Len() == 0:
		return nil, []string{anyMutex} // as in unlock := lock(); unlock()
	}
	for _, arg := range c.args {
		if !is[*types.Signature](arg.Type()) {
			continue
		}
		for _, ref := range u.valueOf(arg).Refs {
			if f := u.lookup(ref.Key); f != nil {
				unlocks = append(unlocks, f.Unlocks...)
			} else if slices.Contains(unlockers, ref.Key) {
				unlocks = append(unlocks, anyMutex)
			}
		}
	}
	return locks, unlocks
}

// findLocks returns the mutexes that are held at each instruction of f, on every way there.
func (u *unit) findLocks(f *ssa.Function) map[ssa.Instruction][]string {
	out := u.summaryOf(f)
	var deferred []string
	for instr := range instructions(f) {
		if instr, ok := instr.(ssa.CallInstruction); ok {
			_, unlocks := u.locking(instr)
			out.Unlocks = union(out.Unlocks, unlocks)
			if _, atOnce := instr.(*ssa.Call); !atOnce {
				deferred = union(deferred, unlocks)
			}
		}
	}
	held := u.heldIn(f)
	returns := 0
	for instr := range instructions(f) {
		if _, ok := instr.(*ssa.Return); !ok || instr.Block() == f.Recover {
			continue
		}
		left := Release(held[instr], deferred)
		if returns > 0 {
			left = common(left, out.Locks)
		}
		out.Locks = left
		returns++
	}
	return held
}

func (u *unit) heldIn(f *ssa.Function) map[ssa.Instruction][]string {
	held := map[ssa.Instruction][]string{}
	if len(f.Blocks) == 0 {
		return held
	}
	atStart := map[*ssa.BasicBlock][]string{f.Blocks[0]: nil}
	for next := []*ssa.BasicBlock{f.Blocks[0]}; len(next) > 0; next = next[1:] {
		now := atStart[next[0]]
		for _, instr := range next[0].Instrs {
			if _, later := instr.(*ssa.Defer); !later {
				held[instr] = now
			}
			switch instr := instr.(type) {
			case *ssa.Call:
				locks, unlocks := u.locking(instr)
				now = union(Release(now, unlocks), locks)
			case *ssa.Go:
				_, unlocks := u.locking(instr)
				now = Release(now, unlocks)
			}
		}
		for i, block := range next[0].Succs {
			before, reached := atStart[block]
			after := now
			if i == 0 {
				after = union(now, u.tried(next[0]))
			}
			if reached {
				after = common(before, after)
			}
			if !reached || len(after) < len(before) {
				atStart[block] = after
				next = append(next, block)
			}
		}
	}
	return held
}

// tried returns the mutex that is held if the branch at the end of a block is taken.
func (u *unit) tried(block *ssa.BasicBlock) []string {
	if branch, ok := block.Instrs[len(block.Instrs)-1].(*ssa.If); ok {
		// An older result may be of a mutex that has since been unlocked.
		try, ok := branch.Cond.(*ssa.Call)
		if ok && len(block.Instrs) > 1 && block.Instrs[len(block.Instrs)-2] == try && slices.Contains(tryLockers, u.callOf(try).name) {
			return []string{u.mutexName(u.callOf(try).args[0])}
		}
	}
	return nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func common(a, b []string) (both []string) {
	for _, s := range a {
		if slices.Contains(b, s) {
			both = append(both, s)
		}
	}
	return both
}
