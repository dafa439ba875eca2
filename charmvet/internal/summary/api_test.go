package summary

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/tools/go/packages"
)

var loadRuntime = sync.OnceValues(func() ([]*packages.Package, error) {
	mode := packages.NeedName | packages.NeedTypes | packages.NeedSyntax | packages.NeedTypesInfo
	return packages.Load(&packages.Config{Mode: mode, Dir: "../../.."}, "./chare/...", "./internal/object", "./internal/service/...")
})

// runtimeFuncs returns each function of the runtime with those that it names, and the exported
// ones of the packages that are known by name.
func runtimeFuncs(t *testing.T) (names map[string][]string, exported []string) {
	t.Helper()
	loaded, err := loadRuntime()
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("cannot load the runtime: ", err)
	}
	names = map[string][]string{}
	for _, pkg := range loaded {
		for _, file := range pkg.Syntax {
			for _, decl := range file.Decls {
				decl, ok := decl.(*ast.FuncDecl)
				if !ok {
					continue
				}
				name := apiName(objectKey(pkg.TypesInfo.Defs[decl.Name].(*types.Func)))
				names[name] = namedIn(decl, pkg.TypesInfo)
				parts := strings.Split(name, ".")
				hidden := slices.ContainsFunc(parts[1:], func(part string) bool { return !ast.IsExported(part) })
				if isRuntime(pkg.PkgPath) && !strings.Contains(name, "/") && !hidden {
					exported = append(exported, name)
				}
			}
		}
	}
	return names, exported
}

func namedIn(decl *ast.FuncDecl, info *types.Info) (all []string) {
	for node := range ast.Preorder(decl) {
		name, _ := node.(*ast.Ident)
		if f, ok := info.Uses[name].(*types.Func); ok {
			all = append(all, apiName(objectKey(f)))
		}
	}
	return all
}

// The runtime asks MayWait before every wait, so what leads there is what waits.
func TestWaitsAreThoseOfTheRuntime(t *testing.T) {
	exceptions := map[string]string{
		"chare.Rank":        "it waits only with Over",
		"chare.Group.Local": "it waits only for a threaded init that has not ended",
		"chare.Proxy.Local": "as does that of a group's member",
		"chare.Checkpoint":  "it asks for the body, and not only for a threaded caller",
	}
	names, exported := runtimeFuncs(t)
	waiting := map[string]bool{module + "internal/object.Context.MayWait": true}
	for before := 0; before < len(waiting); {
		before = len(waiting)
		for name, named := range names {
			if slices.ContainsFunc(named, func(other string) bool { return waiting[other] }) {
				waiting[name] = true
			}
		}
	}
	for _, name := range exported {
		// These lead there for the sake of a function that they run, or block instead.
		_, runs := verbs[name]
		if runs || exceptions[name] != "" || slices.Contains(blockers, name) {
			continue
		}
		if known := slices.Contains(waits, name); waiting[name] != known {
			t.Errorf("%s: it leads to MayWait: %v, but is listed as waiting: %v", name, waiting[name], known)
		}
	}
	if !waiting["chare.Future.Get"] || !slices.Contains(exported, "chare.Future.Get") {
		t.Error("not even Future.Get was found to wait")
	}
}
