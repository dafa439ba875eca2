package main

import (
	"encoding/json"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis/unitchecker"
)

// reportOnImports returns the arguments with a configuration that asks for findings, in place of
// one that asks only for the facts of a package that is being worked on.
//
// Go 1.26 caches the two runs under one key. So without this, once a program had been vetted, its
// libraries would pass until they changed. Whatever cannot be read is left for unitchecker to report.
func reportOnImports(args []string) []string {
	name := args[len(args)-1]
	if !strings.HasSuffix(name, ".cfg") {
		return args
	}
	text, err := os.ReadFile(name)
	var cfg unitchecker.Config
	if err != nil || json.Unmarshal(text, &cfg) != nil || !cfg.VetxOnly || !isWorkedOn(cfg) || hasInnerTests(cfg.Dir) {
		return args
	}
	cfg.VetxOnly = false
	name = strings.TrimSuffix(name, ".cfg") + ".findings.cfg"
	text, err = json.Marshal(cfg)
	if err != nil || os.WriteFile(name, text, 0o600) != nil {
		return args
	}
	return append(slices.Clone(args[:len(args)-1]), name)
}

func isWorkedOn(cfg unitchecker.Config) bool {
	path, version := cfg.ModulePath, cfg.ModuleVersion
	if cfg.Module != nil {
		path, version = cfg.Module.Path, cfg.Module.Version
	}
	return path != "" && version == "" && !cfg.Standard[cfg.ImportPath]
}

// hasInnerTests reports whether go vet would check a package together with test files. That run
// has a key of its own, and each finding would be shown twice.
func hasInnerTests(dir string) bool {
	files, _ := os.ReadDir(dir)
	return slices.ContainsFunc(files, func(f os.DirEntry) bool {
		if !strings.HasSuffix(f.Name(), "_test.go") {
			return false
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, f.Name()), nil, parser.PackageClauseOnly)
		return err == nil && !strings.HasSuffix(file.Name.Name, "_test")
	})
}
