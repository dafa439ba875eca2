package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// The tests run the real go vet, since that is what hands the facts from one package to the next.

var tool string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "charmvet")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	tool = filepath.Join(dir, "charmvet.exe")
	// Without the stamp of the commit, go vet's cache knows the same tool again.
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", tool, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	m.Run()
}

func inTestdata(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir = "testdata"
	return cmd
}

// A report is a finding as go vet gives it.
type report struct {
	check, message string
	line           string // as in "wait/main.go:12"
}

var vetTestdata = sync.OnceValues(func() ([]report, error) {
	out, err := inTestdata("vet", "-vettool="+tool, "-json", "./...").CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, out)
	}
	var reports []report
	position := regexp.MustCompile(`.*testdata/(.*):\d+$`)
	for decoder := json.NewDecoder(bytes.NewReader(regexp.MustCompile(`(?m)^#.*`).ReplaceAll(out, nil))); ; {
		var packages map[string]map[string][]struct{ Posn, Message string }
		if err := decoder.Decode(&packages); errors.Is(err, io.EOF) {
			return reports, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w\n%s", err, out)
		}
		for _, byCheck := range packages {
			for check, all := range byCheck {
				for _, d := range all {
					reports = append(reports, report{check, d.Message, position.ReplaceAllString(filepath.ToSlash(d.Posn), "$1")})
				}
			}
		}
	}
})

func reports(t *testing.T) []report {
	t.Helper()
	all, err := vetTestdata()
	if err != nil {
		t.Fatal(err)
	}
	return slices.Clone(all)
}

// wanted returns what the comments in testdata ask for: "// want", then pairs of a check's name and
// a pattern in backquotes.
func wanted(t *testing.T) (all []report) {
	t.Helper()
	pair := regexp.MustCompile("(\\w+) `([^`]*)`")
	testdata := os.DirFS("testdata")
	err := fs.WalkDir(testdata, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		text, err := fs.ReadFile(testdata, name)
		for i, line := range strings.Split(string(text), "\n") {
			_, want, _ := strings.Cut(line, "// want ")
			for _, m := range pair.FindAllStringSubmatch(want, -1) {
				all = append(all, report{m[1], m[2], fmt.Sprintf("%s:%d", name, i+1)})
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestFindingsAreThoseThatAreWanted(t *testing.T) {
	got, wants := reports(t), wanted(t)
	for _, want := range wants {
		pattern := regexp.MustCompile(want.message)
		i := slices.IndexFunc(got, func(r report) bool {
			return r.line == want.line && r.check == want.check && pattern.MatchString(r.message)
		})
		if i < 0 {
			t.Errorf("%s: missing: %s: %s", want.line, want.check, want.message)
			continue
		}
		got = slices.Delete(got, i, i+1)
	}
	for _, r := range got {
		if !strings.HasPrefix(r.line, "verdicts/") {
			t.Errorf("%s: unwanted: %s: %s", r.line, r.check, r.message)
		}
	}
	for _, c := range checks {
		if !slices.ContainsFunc(wants, func(want report) bool { return want.check == c.name }) {
			t.Errorf("nothing in testdata is for the check %s", c.name)
		}
	}
}

func TestTravelAgreesWithTheRuntime(t *testing.T) {
	run := inTestdata("run", "./verdicts")
	run.Stderr = os.Stderr
	out, err := run.Output()
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile("testdata/verdicts/main.go")
	if err != nil {
		t.Fatal(err)
	}
	got, lines, counts := reports(t), strings.Split(string(source), "\n"), map[bool]int{}
	for verdict := range strings.Lines(string(out)) {
		var number int
		var travels bool
		if _, err := fmt.Sscan(verdict, &number, &travels); err != nil {
			t.Fatalf("%q: %v", verdict, err)
		}
		counts[travels]++
		line := fmt.Sprint("verdicts/main.go:", number)
		reported := slices.ContainsFunc(got, func(r report) bool { return r.line == line || strings.Contains(r.message, "("+line+")") })
		if reported == travels {
			t.Errorf("%s:%s: it travels: %v, but is reported: %v", line, lines[number-1], travels, reported)
		}
	}
	if tries := strings.Count(string(source), "\n\ttry("); counts[true] == 0 || counts[false] == 0 || counts[true]+counts[false] != tries {
		t.Errorf("the verdicts on %d values are %v", tries, counts)
	}
	t.Logf("%d travel, and %d do not", counts[true], counts[false])
}

func TestAFindingFailsGoVet(t *testing.T) {
	out, err := inTestdata("vet", "-vettool="+tool, "./ignore").CombinedOutput()
	if err == nil || !regexp.MustCompile(`main.go:\d+:\d+: the entry Cell.Step blocks`).Match(out) {
		t.Errorf("got %v:\n%s", err, out)
	}
}

func TestALibraryFailsAfterItsProgramWasVetted(t *testing.T) {
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir() // which is new to go vet's cache
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	run := func(args ...string) ([]byte, error) {
		cmd := exec.Command("go", args...)
		cmd.Dir = dir
		return cmd.CombinedOutput()
	}
	if out, err := run("mod", "edit", "-replace", "github.com/charmgo-hpc/charmgo="+root); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, pkg := range []string{"./across/good", "./across/table"} {
		if out, err := run("vet", "-vettool="+tool, pkg); err == nil || !bytes.Contains(out, []byte("part.Stall")) {
			t.Errorf("%s: got %v:\n%s", pkg, err, out)
		}
	}
}
