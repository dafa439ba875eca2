package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

const us = "charmgo"

// A version is our own programs, built from one state of the repository.
type version struct {
	name  string          // of its column
	dir   string          // has the binaries
	lacks map[string]bool // the programs that could not be built
}

// The folders of bench that every commit has, and those that an old one may not.
var (
	firstPrograms = []string{workloadsProgram, "onesided"}
	laterPrograms = []string{stylesProgram, transposeProgram, collectivesProgram}
)

// build compiles charmrun and some programs of the tree at source. Without paths or a
// commit in them, equal sources give equal binaries wherever they lie.
func (v version) build(source string, programs ...string) error {
	command := []string{"go", "build", "-trimpath", "-buildvcs=false", "-o", v.dir + string(filepath.Separator), "./charmrun"}
	for _, program := range programs {
		command = append(command, "./bench/"+program)
	}
	_, err := output(source, command...)
	return err
}

// laterNeeded returns those of the later programs that some row runs.
func (b *bench) laterNeeded() []string {
	return slices.DeleteFunc(slices.Clone(laterPrograms), func(program string) bool {
		return !b.needs(offer{program: program}, paths...)
	})
}

// buildToday sets b.today to the working tree in the current folder.
func (b *bench) buildToday() error {
	b.today = version{name: us, dir: b.binary("today")}
	return b.today.build(".", slices.Concat(firstPrograms, b.laterNeeded())...)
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
	b.old = &version{commit, b.binary("old"), map[string]bool{}}
	own := slices.Clone(firstPrograms)
	for _, program := range b.laterNeeded() {
		if _, err := os.Stat(filepath.Join(source, "bench", program)); err == nil {
			own = append(own, program)
		} else if err := b.old.borrow(source, program); err != nil {
			return err
		}
	}
	return b.old.build(source, own...)
}

// borrow builds today's source of a program in an old tree, or notes that it cannot.
func (v version) borrow(source, program string) error {
	folder := filepath.Join("bench", program)
	if err := os.CopyFS(filepath.Join(source, folder), os.DirFS(folder)); err != nil {
		return fmt.Errorf("copying %s: %w", folder, err)
	}
	if err := v.build(source, program); err != nil {
		v.lacks[program] = true
		fmt.Fprintf(os.Stderr, "bench: %s has no %s, and today's does not compile there: %v\n", v.name, folder, err)
		return nil
	}
	fmt.Fprintf(os.Stderr, "bench: %s has no %s, so today's is built there\n", v.name, folder)
	return nil
}
