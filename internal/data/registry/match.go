package registry

import (
	"cmp"
	"maps"
	"slices"
)

// A Fate is what has become of an item of an earlier run.
type Fate struct {
	Was Item
	Now *Item // nil if it is gone, or in doubt

	// Doubt is set if it may be among today's items, but nothing says which it is.
	Doubt bool
	// Assumed is set if only its order says that it is Now.
	Assumed bool
}

// Trust is what may be assumed of the program that made an earlier roster.
type Trust struct {
	SameBuild bool
	SameOrder bool // it registered the things that work on the same types in the same order
	Move      Move // of its main package
}

// A key groups items. The zero key is no group.
type key struct{ kind, name, detail string }

// family groups the items that could be taken for each other.
func family(item *Item) key {
	if item.Called == "" {
		return key{item.Kind, "", item.Of}
	}
	return key{item.Kind, item.Called, ""}
}

func byMark(item *Item) key { return key{item.Kind, cmp.Or(item.Called, item.Of), item.Mark} }

// byFile groups the things of one name that a file declares without a function.
func byFile(item *Item) key {
	if item.Kind != Readonly && item.Kind != Sentinel {
		return key{}
	}
	file, _ := item.site()
	return key{item.Kind, item.Called, item.Symbol + "/" + file}
}

func byTypes(item *Item) key { return key{item.Kind, item.Of, ""} }

func bySymbol(item *Item) key {
	if item.Symbol == "" {
		return key{}
	}
	return key{item.Kind, item.Called, item.Symbol}
}

// groups returns the places of r's items by their key, in order.
func (r Roster) groups(keyOf func(*Item) key) map[key][]int {
	all := map[key][]int{}
	for i := range r {
		k := keyOf(&r[i])
		all[k] = append(all[k], i)
	}
	delete(all, key{})
	return all
}

// NeedsBuild reports whether some item can be found for sure only in the same build.
func (r Roster) NeedsBuild() bool {
	for k, members := range r.groups(family) {
		if k.name == "" || len(members) > 1 {
			return true
		}
	}
	return false
}

// Match returns the fate of each item of an earlier roster.
func (r Roster) Match(earlier Roster, trust Trust) []Fate {
	m := matching{was: trust.Move.follow(earlier, r), now: r, fates: make([]Fate, len(earlier)), taken: make([]bool, len(r))}
	if trust.SameBuild {
		m.pairPermutedTwins()
		m.pairInOrder(byMark)
	}
	m.eachGroup(bySymbol, func(was, now []int) {
		if len(was) == 1 && len(now) == 1 {
			m.pair(was[0], now[0])
		}
	})
	if !trust.SameBuild { // there, another mark is another thing
		m.pairLastOfFamilies()
	}
	if trust.SameOrder {
		m.pairInOrder(byTypes)
	}
	if !trust.SameBuild {
		m.assumeOrderInFiles()
	}
	families := r.groups(family)
	hasFreeLiteral := map[key]bool{}
	for i := range r {
		if r[i].Called == "" && !m.taken[i] {
			hasFreeLiteral[byTypes(&r[i])] = true
		}
	}
	for i, item := range earlier {
		f := &m.fates[i]
		f.Was = item
		// A method expression in generic code loses its name when another method gets its signature.
		mayBeLiteral := item.Symbol == "" && hasFreeLiteral[byTypes(&item)]
		f.Doubt = f.Now == nil && (item.Called == "" || mayBeLiteral || len(families[family(&item)]) > 0)
	}
	return m.fates
}

type matching struct {
	was, now Roster
	fates    []Fate
	taken    []bool // of now
}

func (m *matching) pair(was, now int) {
	if m.fates[was].Now == nil && !m.taken[now] {
		m.fates[was].Now = &m.now[now]
		m.taken[now] = true
	}
}

func (m *matching) eachGroup(keyOf func(*Item) key, visit func(was, now []int)) {
	now := m.now.groups(keyOf)
	for k, was := range m.was.groups(keyOf) {
		visit(was, now[k])
	}
}

func (m *matching) pairInOrder(keyOf func(*Item) key) {
	m.eachGroup(keyOf, func(was, now []int) {
		for i := range min(len(was), len(now)) {
			m.pair(was[i], now[i])
		}
	})
}

// assumeOrderInFiles serves the many programs that have two readonlies of one type. Their order
// seldom changes, and a refusal would meet every rebuild. A new one may be anywhere among them.
func (m *matching) assumeOrderInFiles() {
	m.eachGroup(byFile, func(was, now []int) {
		if len(now) != len(was) || !m.was.inLineOrder(was) || !m.now.inLineOrder(now) {
			return
		}
		for i, earlier := range was {
			f := &m.fates[earlier]
			if f.Now == nil {
				m.pair(earlier, now[i])
				f.Assumed = f.Now != nil
			}
		}
	})
}

// inLineOrder reports whether some items of a file were registered from its top to its bottom.
func (r Roster) inLineOrder(places []int) bool {
	return slices.IsSortedFunc(places, func(i, j int) int {
		_, a := r[i].site()
		_, b := r[j].site()
		return cmp.Compare(a, b)
	})
}

// byDetail returns some places in r, sorted by their items' details.
func (r Roster) byDetail(places []int) []int {
	return slices.SortedStableFunc(slices.Values(places), func(i, j int) int { return cmp.Compare(r[i].Detail, r[j].Detail) })
}

// pairPermutedTwins pairs closures of one function that have captured the same values as before.
func (m *matching) pairPermutedTwins() {
	m.eachGroup(byMark, func(was, now []int) {
		was, now = m.was.byDetail(was), m.now.byDetail(now)
		if slices.EqualFunc(was, now, func(i, j int) bool { return m.was[i].Detail == m.now[j].Detail }) {
			for i := range was {
				m.pair(was[i], now[i])
			}
		}
	})
}

// pairLastOfFamilies pairs two items that are each the only one left of their family. A literal
// may have been given a name while another took its place, so its named peers must be the same.
func (m *matching) pairLastOfFamilies() {
	peersThen, peersNow := m.was.namedPeers(), m.now.namedPeers()
	m.eachGroup(family, func(was, now []int) {
		i, wasAlone := only(was, func(i int) bool { return m.fates[i].Now == nil })
		j, isAlone := only(now, func(j int) bool { return !m.taken[j] })
		if !wasAlone || !isAlone || declaredApart(&m.was[i], &m.now[j]) {
			return
		}
		if item := &m.was[i]; item.Called != "" || maps.Equal(peersThen[byTypes(item)], peersNow[byTypes(item)]) {
			m.pair(i, j)
		}
	})
}

// declaredApart reports whether two namesakes belong to different packages or receivers.
func declaredApart(a, b *Item) bool {
	if a.Kind == ChareType || a.Kind == Type { // the symbol is a layout, which may gain fields
		return false
	}
	return a.Symbol != "" && b.Symbol != "" && a.Symbol != b.Symbol
}

// namedPeers counts the items of each name, among those that work on the same types.
func (r Roster) namedPeers() map[key]map[string]int {
	all := map[key]map[string]int{}
	for k, members := range r.groups(byTypes) {
		all[k] = map[string]int{}
		for _, i := range members {
			all[k][r[i].Called]++
		}
	}
	return all
}

// only returns the one of list that is free, if there is just one.
func only(list []int, free func(int) bool) (found int, ok bool) {
	n := 0
	for _, i := range list {
		if free(i) {
			found = i
			n++
		}
	}
	return found, n == 1
}
