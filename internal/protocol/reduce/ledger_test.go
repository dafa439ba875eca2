package reduce

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestWeightsCarryAndWrap(t *testing.T) {
	for _, test := range []struct{ a, b, sum Weight }{
		{Units(math.MaxUint64), Units(1), Weight{0, 1}},
		{Weight{math.MaxUint64, math.MaxUint64}, Units(2), Units(1)},
		{Weight{1, 2}, Weight{3, 4}, Weight{4, 6}},
	} {
		if sum, a := test.a.Plus(test.b), test.sum.Minus(test.b); sum != test.sum || a != test.a {
			t.Errorf("%+v: Plus gave %v and Minus %v", test, sum, a)
		}
	}
}

type member struct {
	weight Weight
	next   map[int]uint64 // by tag, of those that it has contributed to
}

type reduction struct {
	tag int
	n   uint64
}

type partial struct {
	weight Weight
	parts  int
}

// model is members that contribute, multiply and die, and a root that hears of
// it in any order.
type model struct {
	t       *testing.T
	random  *rand.Rand
	ledger  Ledger[int]
	members []*member
	mail    []func()
	made    map[reduction]int // contributions
	heard   map[reduction]partial
	fired   map[reduction]bool
}

const tags = 3

func (m *model) next(who *member, tag int) uint64 { return max(who.next[tag], m.ledger.First) }

func (m *model) contribute(who *member, tag int) {
	r, w := reduction{tag, m.next(who, tag)}, who.weight
	if m.fired[r] {
		m.t.Fatalf("%v fired before every member had contributed", r)
	}
	who.next[tag] = r.n + 1
	m.made[r]++
	m.mail = append(m.mail, func() { m.heard[r] = partial{m.heard[r].weight.Plus(w), m.heard[r].parts + 1} })
}

func (m *model) bear(parent *member) {
	child := &member{Weight{m.random.Uint64(), m.random.Uint64()}, maps.Clone(parent.next)}
	parent.weight, m.members = parent.weight.Minus(child.weight), append(m.members, child)
}

func (m *model) kill(i int) {
	who := m.members[i]
	m.members = slices.Delete(m.members, i, i+1)
	m.mail = append(m.mail, func() { m.ledger.Leave(who.weight, who.next) })
}

func (m *model) admit() {
	guest := &member{Units(1), map[int]uint64{}}
	m.ledger.Join(guest.weight, func(tag int, s *Stream) uint64 {
		guest.next[tag] = s.Next
		return s.Next
	})
	m.members = append(m.members, guest)
}

func (m *model) deliver() {
	i := m.random.IntN(len(m.mail))
	m.mail[i]()
	m.mail = slices.Delete(m.mail, i, i+1)
	for tag := range tags {
		if m.ledger.Streams[tag] == nil && m.heard[reduction{tag, m.ledger.First}].parts == 0 {
			continue // the root has not seen the tag
		}
		for s := m.ledger.Stream(tag); ; {
			r := reduction{tag, s.Next}
			if m.heard[r].parts == 0 || !s.Finish(m.heard[r].weight) {
				break
			}
			if m.fired[r] = true; m.heard[r].parts != m.made[r] {
				m.t.Fatalf("%v fired with %d of %d contributions", r, m.heard[r].parts, m.made[r])
			}
		}
	}
}

func (m *model) step() {
	i := m.random.IntN(len(m.members))
	switch dice := m.random.IntN(20); {
	case dice < 8:
		m.contribute(m.members[i], m.random.IntN(tags))
	case dice < 9:
		m.bear(m.members[i])
	case dice < 10:
		m.admit()
	case dice < 13 && len(m.members) > 1:
		m.kill(i)
	case len(m.mail) > 0:
		m.deliver()
	}
}

func TestEveryReductionFiresWhenWholeAndNoSooner(t *testing.T) {
	var seed uint64
	defer func() { t.Log("last seed:", seed) }()
	for seed = range 500 {
		m := model{
			t: t, random: rand.New(rand.NewPCG(seed, 0)),
			ledger: Ledger[int]{First: [...]uint64{0, 1<<31 - 2, 1<<32 - 2}[seed%3], Total: Units(1 + seed%4)},
			made:   map[reduction]int{}, heard: map[reduction]partial{}, fired: map[reduction]bool{},
		}
		for range m.ledger.Total.Lo {
			m.members = append(m.members, &member{Units(1), map[int]uint64{}})
		}
		for range 150 {
			m.step()
		}
		for _, who := range m.members {
			for tag := range tags {
				for m.made[reduction{tag, m.next(who, tag)}] > 0 {
					m.contribute(who, tag)
				}
			}
		}
		for len(m.mail) > 0 {
			m.deliver()
		}
		if len(m.fired) != len(m.made) {
			t.Fatalf("%d of %d reductions fired", len(m.fired), len(m.made))
		}
	}
}
