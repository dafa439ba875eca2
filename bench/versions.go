package main

import (
	"fmt"
	"os"
	"path/filepath"
)

const us = "charmgo"

// A version is our own programs, built from one state of the repository.
type version struct {
	name string // of its column
	dir  string // has the binaries
}

// build compiles the programs of the tree at source. Without paths or a commit in
// them, equal sources give equal binaries wherever they lie.
func (v version) build(source string) error {
	_, err := output(source, "go", "build", "-trimpath", "-buildvcs=false", "-o", v.dir+string(filepath.Separator),
		"./charmrun", "./bench/workloads", "./bench/onesided")
	return err
}

// launch returns the command that runs one of the programs over a path.
func (v version) launch(program, path string, pes int) []string {
	p, binary := fmt.Sprint("+p", pes), filepath.Join(v.dir, program)
	if path == "process" {
		return []string{binary, p}
	}
	return []string{filepath.Join(v.dir, "charmrun"), p, "++local", "+transport", path, binary}
}

// buildOld sets b.old to a commit of the repository in the current folder.
func (b *bench) buildOld(commit string) error {
	// The suffix refuses a name that is not of a commit.
	archive, source := b.binary("old.tar"), b.binary("old-source")
	if _, err := output("", "git", "archive", "-o", archive, "--end-of-options", commit+"^{commit}"); err != nil {
		return err
	}
	if err := os.Mkdir(source, 0o700); err != nil {
		return err
	}
	if _, err := output(source, "tar", "-xf", archive); err != nil {
		return err
	}
	b.old = &version{commit, b.binary("old")}
	return b.old.build(source)
}
