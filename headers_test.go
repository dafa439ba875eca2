package charmgo

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// plainFolders, with their subfolders, are those in which a change of state gets
// a line of its own.
var plainFolders = []string{
	"internal/assembly",
	"internal/object",
	"internal/onesided",
	"internal/sched",
	"internal/service",
	"machine",
}

// headerEffects returns the lines of a Go file on which an if or a switch starts
// with a statement other than a := declaration. src is as for [parser.ParseFile].
func headerEffects(t *testing.T, name string, src any) (lines []int) {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, src, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		var first ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			first = node.Init
		case *ast.SwitchStmt:
			first = node.Init
		case *ast.TypeSwitchStmt:
			first = node.Init
		}
		assign, isAssign := first.(*ast.AssignStmt)
		declares := isAssign && assign.Tok == token.DEFINE
		if first != nil && !declares {
			lines = append(lines, files.Position(first.Pos()).Line)
		}
	}
	return lines
}

// It reads every file, whatever its build tags, except tests.
func TestHeadersOnlyDeclare(t *testing.T) {
	for _, folder := range plainFolders {
		checked := 0
		err := filepath.WalkDir(folder, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
				return err
			}
			checked++
			for _, line := range headerEffects(t, name, nil) {
				t.Errorf("%s:%d: an if or a switch may start only with a := declaration; give the statement its own line", name, line)
			}
			return nil
		})
		if err != nil || checked == 0 {
			t.Errorf("%s: %d files were checked: %v", folder, checked, err)
		}
	}
}

func TestHeaderEffectsAreFound(t *testing.T) {
	for statement, found := range map[string]bool{
		"if x = f(); x {}":                 true,
		"if x &^= 1; x == 0 {}":            true,
		"if x++; x > 1 {}":                 true,
		"if f(); x {}":                     true,
		"if c <- 1; x {}":                  true,
		"if x {} else if f(); y {}":        true,
		"switch x = f(); {}":               true,
		"switch f(); x.(type) {}":          true,
		"go func() { if f(); x {} }()":     true,
		"if f() {}":                        false,
		"if x, ok := f(); ok {}":           false,
		"switch x := f(); x {}":            false,
		"switch x := y.(type) {}":          false,
		"for x = 0; x < 1; x++ { x = 2; }": false,
	} {
		var want []int
		if found {
			want = []int{2}
		}
		if got := headerEffects(t, "p.go", "package p\nfunc _() { "+statement+" }"); !slices.Equal(got, want) {
			t.Errorf("%s: found on lines %v, want %v", statement, got, want)
		}
	}
}
