package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/directory"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// keeper returns the PE that knows whether a collection lives, and that leads its end. That is its
// creator, unless the job has since restarted without that PE.
func (pe *PE) keeper(id ident.ID) int { return id.Creator() % pe.pes }

// serialsOf returns the serial numbers of a creator whose keeper this is.
func (pe *PE) serialsOf(creator int) *directory.Serials {
	all := &pe.collections
	if all.serials[creator] == nil {
		mapx.Put(&all.serials, creator, &directory.Serials{Max: ident.MaxSerial, Last: pe.origin & ident.MaxSerial})
	}
	return all.serials[creator]
}

func (pe *PE) newID(class ident.Class) ident.ID {
	serials := pe.serialsOf(pe.id)
	serial, ok := serials.Take()
	if !ok {
		pe.s.Abortf("this PE can make no more arrays or groups while %d that it has made live; Destroy those that are done with", serials.Living())
	}
	return ident.MakeID(class, pe.id, serial)
}

// saveSerials adds what this PE keeps to the counters of a run.
func (pe *PE) saveSerials(run *saved.Run) {
	for id := range pe.collections.byID {
		run.LastCollection = max(run.LastCollection, id.Serial())
	}
	for creator, serials := range mapx.Sorted(pe.collections.serials) {
		run.Creators = append(run.Creators, saved.Creator{PE: creator, Last: serials.Last, Resting: serials.Resting()})
	}
}

// loadSerials is the inverse of saveSerials, but for those in use, which claimSerial is told of.
func (pe *PE) loadSerials(r *saved.Reader, run *saved.Run) {
	pe.collections.someEnded = true
	for _, creator := range run.Creators {
		if !r.Require(creator.PE >= 0 && creator.Last <= ident.MaxSerial) || creator.PE%pe.pes != pe.id {
			continue
		}
		serials := pe.serialsOf(creator.PE)
		serials.Last = creator.Last
		for serial, others := range creator.Resting {
			serials.SetResting(serial, min(others, serials.Rest()))
		}
	}
}

func (pe *PE) claimSerial(id ident.ID) {
	if pe.keeper(id) == pe.id {
		pe.serialsOf(id.Creator()).Claim(id.Serial())
	}
}
