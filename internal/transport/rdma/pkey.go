package rdma

import (
	"cmp"
	"fmt"
	"slices"
)

// PKey is one valid entry of a port's table of partitions.
type PKey struct {
	Index int
	Value uint16 // the partition, with fullMember if the port is one
}

// fullMember marks a port that may talk to all of a partition. Limited members may
// talk only to full ones, such as the subnet manager and file servers.
const fullMember = 0x8000

func (k PKey) String() string { return fmt.Sprintf("P_Key %#04x at index %d", k.Value, k.Index) }

// partition returns the entry for the partition that is wanted, or for any if that is 0.
// It prefers full membership, then index 0, then the lowest number, which does not
// depend on the order of a host's table.
func (p Port) partition(wanted int) (PKey, error) {
	table := p.PKeys
	if len(table) == 0 {
		table = []PKey{{Value: 0xffff}} // as on every RoCE port
	}
	allowed := slices.DeleteFunc(slices.Clone(table), func(k PKey) bool { return wanted != 0 && int(k.Value)|fullMember != wanted|fullMember })
	if len(allowed) == 0 {
		return PKey{}, fmt.Errorf("%s is not in the partition of +ibv-pkey %#04x; it has %v", p, wanted, table)
	}
	best := slices.MinFunc(allowed, func(a, b PKey) int {
		return cmp.Or(
			cmp.Compare(b.Value&fullMember, a.Value&fullMember),
			cmp.Compare(min(a.Index, 1), min(b.Index, 1)),
			cmp.Compare(a.Value, b.Value))
	})
	if wanted == 0 && best.Value&fullMember == 0 {
		return PKey{}, fmt.Errorf("%s is a full member of no partition, so other hosts like it will not hear it; it has %v: ask the subnet's administrator for one", p, table)
	}
	return best, nil
}

// checkPartitions says why ports with these P_Keys cannot talk, if so.
func checkPartitions(mine, theirs uint16) error {
	switch {
	case mine|fullMember != theirs|fullMember:
		return fmt.Errorf("this port's P_Key is %#04x and the peer's is %#04x: choose a partition that both are in with +ibv-pkey", mine, theirs)
	case (mine|theirs)&fullMember == 0:
		return fmt.Errorf("both ports are limited members of partition %#04x, and so may not talk: choose another with +ibv-pkey, or ask for full membership", mine)
	}
	return nil
}
