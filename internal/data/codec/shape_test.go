package codec

import (
	"container/list"
	"math/rand/v2"
	"runtime/debug"
	"testing"
)

type node struct {
	n          int
	next, prev *node
}

type cons struct {
	head int
	tail any
}

func TestStateKeepsSharedAndCyclicPointers(t *testing.T) {
	type chare struct {
		self   *chare
		ring   *node
		byNode map[*node]any
		same   map[*node]any
	}
	a, b := &node{n: 1}, &node{n: 2}
	a.next, b.next = b, a
	c := &chare{ring: a, byNode: map[*node]any{a: b}}
	c.self, c.same = c, c.byNode
	for _, got := range stateCopies(t, c) {
		got.same[nil] = 1
		if got.self != got || got.ring == a || got.ring.next.next != got.ring || got.ring.next.n != 2 ||
			got.byNode[got.ring] != got.ring.next || len(got.byNode) != 2 {
			t.Errorf("got %+v", got)
		}
	}
}

func TestStateKeepsPointersIntoOtherValues(t *testing.T) {
	type grid struct{ cells []Padded }
	type chare struct {
		grid    *grid // met before the field it points at
		current *Padded
		index   map[*float64]any
		grids   [2]grid
		queue   list.List
		heap    *list.List
		cache   int `chare:"-"`
		cached  *int
	}
	c := &chare{heap: list.New(), cache: 5}
	c.grids[1].cells = make([]Padded, 4)
	c.grid, c.current, c.cached = &c.grids[1], &c.grids[1].cells[2], &c.cache
	c.index = map[*float64]any{&c.current.B: &c.grids[1].cells[3].C[1]}
	for i := range 3 {
		c.queue.PushBack(i)
		c.heap.PushBack(i)
	}
	for _, got := range stateCopies(t, c) {
		cells := got.grids[1].cells
		if got.grid != &got.grids[1] || got.current != &cells[2] || got.index[&cells[2].B] != &cells[3].C[1] || *got.cached != 5 {
			t.Errorf("got %+v", got)
		}
		for _, l := range []*list.List{&got.queue, got.heap} {
			l.PushBack(3)
			n := 0
			for e := l.Front(); e != nil && e.Value == n; e = e.Next() {
				n++
			}
			if n != 4 || l.Back().Next() != nil {
				t.Errorf("a list has %d of its 4 values", n)
			}
		}
	}
}

func TestRandomGraphsKeepTheirShape(t *testing.T) {
	type arena struct {
		loose  []*node
		packed []node
	}
	all := func(a *arena) (nodes []*node) {
		for i := range a.packed {
			nodes = append(nodes, a.loose[i], &a.packed[i])
		}
		return nodes
	}
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 0))
		a := &arena{packed: make([]node, 1+r.IntN(400))}
		for range a.packed {
			a.loose = append(a.loose, new(node))
		}
		nodes := all(a)
		for i, n := range nodes {
			*n = node{i, nodes[r.IntN(len(nodes))], nodes[r.IntN(len(nodes))]}
		}
		for _, got := range stateCopies(t, a) {
			copied := all(got)
			for i, n := range nodes {
				if *copied[i] != (node{i, copied[n.next.n], copied[n.prev.n]}) {
					t.Fatalf("seed %d: node %d differs", seed, i)
				}
			}
		}
	}
}

func TestCyclicArgumentsFail(t *testing.T) {
	first := &node{}
	last := first
	for range 3 * maxDepth {
		last.next = &node{}
		last.prev, last = last.next, last.next // shared, but not yet cyclic
	}
	if got := must(asArgument(first)); got.next != got.prev {
		t.Error("a shared pointer was split")
	}
	last.next = first
	_, err := asArgument(first)
	wantError(t, err, "codec.node", "cyclic")

	m := map[string]any{}
	m["self"] = m
	_, err = asArgument(&m)
	wantError(t, err, "cyclic")

	s := make([]any, 2)
	s[0], s[1] = s, s
	_, err = asArgument(&s)
	wantError(t, err, "contains itself", "cyclic")
	for _, got := range stateCopies(t, &s) {
		if inner := (*got)[1].([]any); &inner[0] != &(*got)[0] {
			t.Error("a slice of a state no longer contains itself")
		}
	}
}

func deepChain[T any](t *testing.T, wrap func(T) T, unwrap func(T) (T, bool)) {
	const depth = 20_000
	var v T
	for range depth {
		v = wrap(v)
	}
	for _, got := range copies(t, v) {
		n := 0
		for v, ok := unwrap(*got); ok; v, ok = unwrap(v) {
			n++
		}
		if n != depth {
			t.Errorf("%T: depth %d", v, n)
		}
	}
}

func TestDeepValuesNeedLittleStack(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(1 << 20))
	type nest []nest
	type trie map[int]trie
	deepChain(t, func(n *node) *node { return &node{next: n} }, func(n *node) (*node, bool) {
		if n == nil {
			return nil, false
		}
		return n.next, true
	})
	deepChain(t, func(n nest) nest { return nest{n} }, func(n nest) (nest, bool) { return append(n, nil)[0], n != nil })
	deepChain(t, func(m trie) trie { return trie{1: m} }, func(m trie) (trie, bool) { return m[1], m != nil })
	deepChain(t, func(v any) any { return cons{1, v} }, func(v any) (any, bool) {
		c, ok := v.(cons)
		return c.tail, ok
	})
}
