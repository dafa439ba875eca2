package message

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Group.Local cannot wait, so a group must reach a PE before any message that could
// carry its handle. Until every PE has a new group, each PE that has it names it at
// the head of its messages, and their receiver holds them until it has the group too.
//
// The message that makes a group is itself one of those. So a PE gets one creator's groups in the
// order made, and it is enough to name the newest of each creator.

// afterGroups starts such a message. The groups' IDs follow, and then its own body.
type afterGroups struct{ Kind, Groups uint64 }

// AddNewGroup has this PE's messages wait for a group.
func (p *Port) AddNewGroup(id ident.ID) {
	i := slices.IndexFunc(p.newGroups, func(other ident.ID) bool { return other.Creator() == id.Creator() })
	if i < 0 {
		p.newGroups = append(p.newGroups, id)
	} else {
		p.newGroups[i] = id
	}
}

// RemoveNewGroup undoes AddNewGroup, once every PE has the group.
func (p *Port) RemoveNewGroup(id ident.ID) {
	p.newGroups = slices.DeleteFunc(p.newGroups, func(other ident.ID) bool { return other == id })
}

// HasNewGroups reports whether a message to another PE must go through Reserve.
func (p *Port) HasNewGroups() bool { return len(p.newGroups) > 0 }

func (p *Port) reserveAfterGroups(to Envelope, n int) []byte {
	header, groups := afterGroups{uint64(to.Kind), uint64(len(p.newGroups))}, raw.Bytes(p.newGroups)
	if to.Kind < FirstControlKind {
		to.Kind = kindAfterGroupsEntry
	} else {
		to.Kind = kindAfterGroupsControl
	}
	b := p.reserve(to, raw.SizeOf[afterGroups]()+len(groups)+n)
	b = b[copy(b, raw.BytesOf(&header)):]
	return b[copy(b, groups):]
}

func (p *Port) onAfterGroups(m Message) {
	header, body := raw.Open[afterGroups](m.Body)
	for range header.Groups {
		var id ident.ID
		id, body = raw.Open[ident.ID](body)
		if id != 0 && !p.known(id, m) {
			return
		}
	}
	inner := Message{Kind: Kind(header.Kind), Label: m.Label, Priority: m.Priority, Body: body}
	p.handlers[inner.Kind](inner)
}

// StopAwaiting changes a copy of a message that waits for a group, so that it no longer does.
func StopAwaiting(group ident.ID, m Message) {
	header, body := raw.Open[afterGroups](m.Body)
	for range header.Groups {
		if raw.Load[ident.ID](body) == group {
			raw.Store(body, ident.ID(0))
		}
		body = body[raw.SizeOf[ident.ID]():]
	}
}

// Unwrap returns the kind and the body that a message was sent with, given those that it has
// in the scheduler's queue.
func Unwrap(k Kind, body []byte) (Kind, []byte) {
	if k != kindAfterGroupsEntry && k != kindAfterGroupsControl {
		return k, body
	}
	header, rest := raw.Open[afterGroups](body)
	return Kind(header.Kind), rest[int(header.Groups)*raw.SizeOf[ident.ID]():]
}
