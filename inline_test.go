package charmgo

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// funcValue stands for a call through a register, as of a closure that did not inline.
const funcValue = "a func value"

// hotFunctions are those that run for each message, with all that each may call. Anything else that
// they use must inline. The list is of what is in a program, since generic code is compiled there.
var hotFunctions = []struct {
	name  string // a regular expression
	calls []string
}{
	{`^chare\.Send\[`, []string{"chare.sendWithOptions", "object.Send", "object.(*Context).frameElsewhere", "sched.(*PE).Reserve", "sched.(*PE).commitAlone"}},
	{`^chare\.Entry\[.*\]\.func1$`, []string{funcValue, "object.(*PE).findHere", "object.(*Context).nextObserved"}}, // the loop of an entry with a flat argument
	{`^chare\.Entry\[.*\]\.func2$`, []string{funcValue, "codec.(*Short).Borrow", "object.DecodeArg", "object.(*PE).findHere", "object.(*Context).nextObserved"}},
	{`^chare\.Contribute\[`, []string{"chare.contribute", "object.(*Context).AddWord"}},
	{`^main\.\(\*Worker\)\.sendEdges$`, []string{"chare.Send", "ident.Shape.Key"}},
	{`^object\.\(\*PE\)\.receive$`, []string{"object.(*PE).findHere", "object.(*PE).deliver", "object.(*PE).receiveCalls"}},
	{`^object\.\(\*PE\)\.deliver$`, []string{"object.(*Chare).hold", "object.(*PE).invoke", "object.(*Chare).followUp"}},
	{`^object\.\(\*PE\)\.invoke$`, []string{funcValue, "object.(*PE).startThread", "object.(*Context).tellEnter", "object.(*Context).tellLeave"}},
	{`^object\.\(\*Context\)\.AddWord$`, []string{"reduction.(*Node).pass"}},
	{`^sched\.\(\*PE\)\.Reserve$`, []string{"sched.(*PE).makeRoom", "sched.(*PE).reserveUnusual"}},
}

func TestHotCallsInline(t *testing.T) {
	callees := callsIn(t, "./bench/workloads")
	for _, hot := range hotFunctions {
		pattern, found := regexp.MustCompile(hot.name), false
		for caller, calls := range callees {
			if !pattern.MatchString(caller) {
				continue
			}
			found = true
			for _, callee := range calls {
				if !strings.HasPrefix(callee, "runtime.") && !slices.Contains(hot.calls, callee) {
					t.Errorf("%.60s calls %s, which no longer inlines; go build -gcflags=-m=2 says why", caller, callee)
				}
			}
		}
		if !found {
			t.Errorf("the program has no function that matches %s", hot.name)
		}
	}
}

// callsIn builds a program, and returns what each of this module's functions in it calls.
// Names have no import paths, and those of callees no type arguments.
func callsIn(t *testing.T, program string) map[string][]string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "program")
	var listing []byte
	for _, args := range [][]string{{"build", "-o", binary, program}, {"tool", "objdump", "-s", `^main\.|^` + module + `(chare|internal/(object|sched))`, binary}} {
		command := exec.Command("go", args...)
		command.Env = append(os.Environ(), "GOARCH=amd64", "GOOS=linux")
		var err error
		if listing, err = command.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", args[0], err, listing)
		}
	}
	paths := regexp.MustCompile(`[\w.-]+/`)
	symbol := regexp.MustCompile(`(?m)(^TEXT|\tCALL) (?:(.*)\(SB\)|\w+\s*$)`)
	callees, caller := map[string][]string{}, ""
	for _, match := range symbol.FindAllStringSubmatch(string(listing), -1) {
		name := paths.ReplaceAllString(match[2], "")
		switch {
		case match[1] == "TEXT":
			caller = name
			callees[caller] = nil
		case name == "":
			callees[caller] = append(callees[caller], funcValue)
		default:
			name, _, _ = strings.Cut(name, "[")
			callees[caller] = append(callees[caller], name)
		}
	}
	return callees
}
