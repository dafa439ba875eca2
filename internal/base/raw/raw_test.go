package raw

import (
	"slices"
	"testing"
)

type pair struct{ A, B int64 }

func TestViewsShareTheirMemory(t *testing.T) {
	pairs := []pair{{1, 2}, {3, 4}}
	mem := Bytes(pairs)
	Store(mem[SizeOf[pair]():], pair{5, 6})
	View[pair](mem).B = 7
	if want := []pair{{1, 7}, {5, 6}}; !slices.Equal(pairs, want) || !slices.Equal(Elements[pair](mem), want) {
		t.Errorf("got %v and %v, want %v", pairs, Elements[pair](mem), want)
	}
	first, rest := Open[pair](mem)
	if first != pairs[0] || Load[pair](rest) != pairs[1] || Address(rest) != Address(BytesOf(&pairs[1])) {
		t.Errorf("opened %v, before %v", first, rest)
	}
}

func TestShortMemoryIsRefused(t *testing.T) {
	short := make([]byte, SizeOf[pair]()-1)
	for name, use := range map[string]func(){
		"Store": func() { Store(short, pair{}) },
		"Load":  func() { Load[pair](short) },
		"View":  func() { View[pair](short) },
		"Open":  func() { Open[pair](short) },
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%s went past the end", name)
				}
			}()
			use()
		}()
	}
}
