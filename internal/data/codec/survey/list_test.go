package survey

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// unlisted is the packages that an application cannot import, or that hold only test data.
var unlisted = regexp.MustCompile(`^(vendor/.*|unsafe|plugin|runtime/cgo)$|(^|/)internal(/|$)|^gonum.*/(test[a-z]+|formats/.*)$`)

// TestEverythingExported lists what the packages export today, and runs every_test.go on it.
func TestEverythingExported(t *testing.T) {
	var imports, types, variables strings.Builder
	packages := must(exec.Command("go", "list", "-e", "-f", `{{.ImportPath}}|{{.Name}}|{{.Dir}}|{{join .GoFiles " "}}`, "std", "gonum.org/v1/gonum/...").Output())
	for n, line := range strings.Split(strings.TrimSpace(string(packages)), "\n") {
		parts := strings.Split(line, "|")
		path, name, dir, files := parts[0], parts[1], parts[2], strings.Fields(parts[3])
		if name == "main" || unlisted.MatchString(path) {
			continue
		}
		typeNames, variableNames := exported(dir, files)
		if len(typeNames)+len(variableNames) > 0 {
			fmt.Fprintf(&imports, "p%d %q\n", n, path)
		}
		for _, name := range typeNames {
			fmt.Fprintf(&types, "reflect.TypeFor[p%d.%s](),\n", n, name)
		}
		for _, name := range variableNames {
			fmt.Fprintf(&variables, "%q: &p%d.%s,\n", path+"."+name, n, name)
		}
	}
	dir := t.TempDir()
	source, overlay := filepath.Join(dir, "listed.go"), filepath.Join(dir, "overlay.json")
	write(t, source, fmt.Appendf(nil, "package survey\nimport (\n\"reflect\"\n%s)\nvar listedTypes = []reflect.Type{\n%s}\nvar listedVariables = map[string]any{\n%s}\n",
		&imports, &types, &variables))
	write(t, overlay, must(json.Marshal(map[string]any{"Replace": map[string]string{must(filepath.Abs("listed_test.go")): source}})))
	out, err := exec.Command("go", "test", "-v", "-vet=off", "-tags", "listed", "-overlay", overlay, "-run", "^TestListed", ".").CombinedOutput()
	if t.Log(string(out)); err != nil || !strings.Contains(string(out), "--- PASS: TestListed") {
		t.Fatal(err)
	}
}

func write(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

// exported leaves out interfaces and generic types. The codec's own tests have the latter.
func exported(dir string, files []string) (types, variables []string) {
	for _, name := range files {
		file := must(parser.ParseFile(token.NewFileSet(), filepath.Join(dir, name), nil, parser.SkipObjectResolution))
		for _, declaration := range file.Decls {
			group, ok := declaration.(*ast.GenDecl)
			if !ok || group.Tok != token.TYPE && group.Tok != token.VAR {
				continue
			}
			for _, spec := range group.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					if _, isInterface := spec.Type.(*ast.InterfaceType); spec.Name.IsExported() && spec.TypeParams == nil && !isInterface {
						types = append(types, spec.Name.Name)
					}
				case *ast.ValueSpec:
					for _, name := range spec.Names {
						if name.IsExported() {
							variables = append(variables, name.Name)
						}
					}
				}
			}
		}
	}
	return types, variables
}
