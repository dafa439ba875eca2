package charmgo

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// sources returns the module's Go files by path, under any build tags, leaving out tests.
func sources(t *testing.T) map[string]*ast.File {
	t.Helper()
	all := map[string]*ast.File{}
	err := filepath.WalkDir(".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && (d.Name()[0] == '.' || d.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		all[filepath.ToSlash(name)], err = parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		return err
	})
	if err != nil || all["chare/send.go"] == nil {
		t.Fatalf("found %d files: %v", len(all), err)
	}
	return all
}

// table returns the paths in the first column of the table in a section of docs/architecture.md,
// with the row of each.
func table(t *testing.T, heading string) map[string]int {
	t.Helper()
	page, err := os.ReadFile("docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## "+heading)
	section, _, _ = strings.Cut(section, "\n## ")
	rows := map[string]int{}
	for row, cell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(section, -1) {
		for _, name := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(cell, -1) {
			if _, err := os.Stat(name[1]); err != nil {
				t.Errorf("docs/architecture.md lists a path that is not there: %v", err)
			}
			rows[name[1]] = row
		}
	}
	return rows
}

func within(name, fileOrFolder string) bool {
	return name == fileOrFolder || strings.HasPrefix(name, fileOrFolder+"/")
}

func TestUnsafeIsWhereTheDocsSay(t *testing.T) {
	listed, used := table(t, "Unsafe code"), map[string]bool{}
	for name, file := range sources(t) {
		if !slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool { return spec.Path.Value == `"unsafe"` }) {
			continue
		}
		allowed := false
		for place := range listed {
			if within(name, place) {
				allowed, used[place] = true, true
			}
		}
		if !allowed {
			t.Errorf("%s imports unsafe, and docs/architecture.md does not list it; try internal/base/raw", name)
		}
	}
	for place := range listed {
		if !used[place] {
			t.Errorf("docs/architecture.md lists %s, which does not import unsafe", place)
		}
	}
}

func TestNoInitWiresTheRuntime(t *testing.T) {
	for name, file := range sources(t) {
		if !slices.ContainsFunc(plainFolders, func(folder string) bool { return within(name, folder) }) {
			continue
		}
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv == nil && f.Name.Name == "init" {
				t.Errorf("%s has an init function; a PE is built in internal/assembly", name)
			}
		}
	}
}
