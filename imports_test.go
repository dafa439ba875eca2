package charmgo

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/charmgo-hpc/charmgo/"

// rowOf returns the row of a package in the table of layers. There, a name that ends in a slash
// stands for everything below it.
func rowOf(rows map[string]int, pkg string) (int, bool) {
	row, ok := rows[pkg]
	for ; !ok && pkg != "."; pkg = path.Dir(pkg) {
		row, ok = rows[pkg+"/"]
	}
	return row, ok
}

// imports returns what each package imports from this module, under any build
// tags, leaving out its tests.
func imports(t *testing.T) map[string][]string {
	t.Helper()
	all := map[string][]string{}
	for name, file := range sources(t) {
		pkg := path.Dir(name)
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if imported, ok := strings.CutPrefix(imported, module); ok && !slices.Contains(all[pkg], imported) {
				all[pkg] = append(all[pkg], imported)
			}
		}
	}
	return all
}

func TestImportsPointDown(t *testing.T) {
	rows := table(t, "Packages")
	for pkg, imported := range imports(t) {
		from, listed := rowOf(rows, pkg)
		if !listed {
			t.Errorf("%s is missing from the table in docs/architecture.md", pkg)
		}
		for _, other := range imported {
			switch to, listed := rowOf(rows, other); {
			case !listed:
				t.Errorf("%s is missing from the table in docs/architecture.md", other)
			case to <= from && !strings.HasPrefix(other, pkg+"/"):
				t.Errorf("%s imports %s, which is not below it in docs/architecture.md", pkg, other)
			}
		}
	}
}

func TestApplicationsImportOnlyPublicPackages(t *testing.T) {
	for pkg, imported := range imports(t) {
		application := pkg == "chare/fileio" || strings.HasPrefix(pkg, "examples/") || strings.HasPrefix(pkg, "bench/") && pkg != "bench/scale" && pkg != "bench/traffic"
		for _, other := range imported {
			if application && strings.Contains(other, "internal/") {
				t.Errorf("%s imports %s", pkg, other)
			}
		}
	}
}

func TestChareNeedsNeitherTestingNorCgo(t *testing.T) {
	for _, system := range []string{"linux", "darwin", "windows"} {
		// The standard library's own cgo, as in net, is optional.
		list := exec.Command("go", "list", "-e", "-deps", "-f", "{{.ImportPath}}{{if and .CgoFiles (not .Standard)}} cgo{{end}}", "./chare", "./runtime")
		list.Env = append(os.Environ(), "GOOS="+system, "CGO_ENABLED=1", "GOFLAGS=")
		out, err := list.Output()
		if err != nil || !strings.Contains(string(out), module+"internal/sched\n") {
			t.Fatalf("go list for %s: %v\n%s", system, err, out)
		}
		unwanted := regexp.MustCompile(`(?m)^.*( cgo|^testing|/rapid|/goleak|/testscript|/internal/(harness/.*|launch|observe/report))$`)
		for _, line := range unwanted.FindAllString(string(out), -1) {
			t.Errorf("on %s, an application pulls in %s", system, line)
		}
	}
}
