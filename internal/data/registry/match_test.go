package registry

import (
	"strings"
	"testing"
)

// roster makes entries of one type from words. A word is a name, a name and the package that it is
// in, as in f.a, or a literal, as in 1. After a colon comes what a closure has captured.
// A name from generic code, which has no symbol, is as in f_.
func roster(words string) (r Roster) {
	for word := range strings.FieldsSeq(words) {
		code, captured, _ := strings.Cut(word, ":")
		item := Item{Kind: Entry, Name: word, Of: "T", Mark: code, Detail: Hash(captured)}
		if word[0] > '9' {
			item.Called, item.Symbol = word[:1], code
		}
		if strings.HasSuffix(word, "_") {
			item.Symbol = ""
		}
		r = append(r, item)
	}
	return r
}

func TestMatch(t *testing.T) {
	rebuilt, same, inOrder := Trust{}, Trust{SameBuild: true}, Trust{SameOrder: true}
	for _, tc := range []struct {
		was, now string
		trust    Trust
		want     string // ? is in doubt, and - is gone
	}{
		{"f g", "h g f", rebuilt, "f g"},
		{"f g", "g", rebuilt, "- g"},
		{"f.a f.b", "f.b f.a", rebuilt, "f.a f.b"},
		{"f.a", "f.b", rebuilt, "?"},
		{"f.a", "f.b", inOrder, "f.b"},
		{"f.a f.b", "f.a f.c", rebuilt, "f.a ?"},
		{"f_", "f", rebuilt, "f"},
		{"f_", "1", rebuilt, "?"},
		{"f_", "1", inOrder, "1"},
		{"f_", "g", rebuilt, "-"},
		{"f.a", "f.b f.c", rebuilt, "?"},
		{"f:x f:y", "f:x f:y", rebuilt, "? ?"},
		{"f 1", "2 f", rebuilt, "f 2"},
		{"1 2 f", "1 2 f", rebuilt, "? ? f"},
		{"1", "1 2", rebuilt, "?"},
		{"1", "f 1", rebuilt, "?"},
		{"f 1", "1", rebuilt, "- ?"},
		{"1 2", "2 1", same, "1 2"},
		{"1", "2", same, "?"},
		{"1:x 1:y", "1:y 1:x", same, "1:x 1:y"},
		{"1:x 1:y", "1:y 1:z", same, "1:y 1:z"},
		{"1 2 f", "g 3 f 4", inOrder, "g 3 f"},
		{"1 f", "f 1 2", inOrder, "? f"},
	} {
		var got []string
		for _, f := range roster(tc.now).Match(roster(tc.was), tc.trust) {
			switch {
			case f.Now != nil:
				got = append(got, f.Now.Name)
			case f.Doubt:
				got = append(got, "?")
			default:
				got = append(got, "-")
			}
		}
		if got := strings.Join(got, " "); got != tc.want {
			t.Errorf("%q became %q with %+v: got %q, want %q", tc.was, tc.now, tc.trust, got, tc.want)
		}
	}
}

func book[T any](*plain, int) {}

//go:noinline
func adder(n int) func(int) int { return func(m int) int { return m + n } }

func TestFuncItems(t *testing.T) {
	type local struct{}
	for called, f := range map[string]func(*plain, int){
		"Step": (*plain).Step, "book[plain]": book[plain], "book[*Builder]": book[*strings.Builder], "book[*plain]": book[*plain],
	} {
		if item := FuncItem(Entry, "", f); item.Called != called || item.Symbol == "" {
			t.Errorf("got %+v, want %s", item, called)
		}
	}
	for _, f := range []func(*plain, int){book[local], func(*plain, int) {}} {
		if item := FuncItem(Entry, "", f); item.Called+item.Symbol != "" {
			t.Errorf("%+v has a name that depends on order", item)
		}
	}
}

func TestFingerprintFollowsTheOrderOfTwins(t *testing.T) {
	twins := func(a, b int) uint64 {
		r := Roster{FuncItem(Reducer, "int", adder(a)), FuncItem(Reducer, "int", adder(b))}
		r[1].Name = Nth(r[1].Name, 2)
		return r.Fingerprint()
	}
	if twins(1, 2) == twins(2, 1) || twins(1, 2) != twins(11, 12) {
		t.Error("the order of what closures capture must count, and no more")
	}
}

func TestReadonliesOfOneFileAreTakenInOrder(t *testing.T) {
	declared := func(marks ...string) (r Roster) {
		for i, mark := range marks {
			r = append(r, Item{Kind: Readonly, Name: Nth("int", i+1), Number: i, Of: "int", Called: "int", Symbol: "main", Mark: mark})
		}
		return r
	}
	was := declared(`"a.go" 1 init`, `"a.go" 2 init`)
	for i, f := range declared(`"a.go" 5 init`, `"a.go" 6 init`, `"b.go" 9 init`).Match(was, Trust{}) {
		if !f.Assumed || f.Now.Number != i {
			t.Errorf("got %+v", f)
		}
	}
	for _, now := range []Roster{
		declared(`"a.go" 1 init`),
		declared(`"a.go" 1 init`, `"a.go" 2 init`, `"a.go" 3 init`),
		declared(`"b.go" 1 init`, `"b.go" 2 init`),
		declared(`"a.go" 2 init`, `"a.go" 1 init`),
	} {
		if f := now.Match(was, Trust{})[0]; !f.Doubt {
			t.Errorf("got %+v", f)
		}
	}
}

func TestANamesakeFromElsewhereIsInDoubtUnlessTheProgramMoved(t *testing.T) {
	renamed := Move{"x.org/old/cmd/sim", "x.org/new.v2/cmd/sim"}
	for _, tc := range []struct {
		kind, was, now string
		move           Move
		found          bool
	}{
		{Reducer, "main.lo.F-fm", "main.hi.F-fm", Move{}, false},
		{Reducer, "main.old.F-fm", "main.new.F-fm", Move{"old", "new"}, false},
		{Placement, "x.org/old/a.F", "x.org/new.v2/a.F", Move{}, false},
		{Placement, "x.org/old/a.F", "x.org/new.v2/a.F", renamed, true},
		{Placement, "x.org/old/a.F", "x.org/new.v2/b.F", renamed, false},
		{Entry, "x.org/old.F[x.org/old/a.T]", "x.org/new%2ev2.F[x.org/new.v2/a.T]", renamed, true},
		{Entry, "x.org/m/a.F", "x.org/m/a.F", Move{"x.org/m", "x.org/m/cmd"}, true},
		{Readonly, "x.org/old/a", "x.org/old/b", Move{}, false},
		{Readonly, "x.org/old", "x.org/new%2ev2", renamed, true},
		{Sentinel, "x.org/old/a", "x.org/old/b", Move{}, false},
		{ChareType, "1f", "2e", Move{}, true},
		{Type, "1f", "2e", Move{}, true},
	} {
		one := func(symbol string) Roster { return Roster{{Kind: tc.kind, Of: "T", Called: "F", Symbol: symbol}} }
		if f := one(tc.now).Match(one(tc.was), Trust{Move: tc.move})[0]; (f.Now != nil) != tc.found || f.Doubt == tc.found {
			t.Errorf("%+v: got %+v", tc, f)
		}
	}
}
