package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func TestInspectCommand(t *testing.T) {
	charmrun, dir := jobtest.Build(t, "."), t.TempDir()
	inspect := func(args ...string) jobtest.Result {
		return jobtest.Command(t, exec.Command(charmrun, append([]string{"++inspect"}, args...)...)).Wait()
	}
	inspect(dir).Fails(t, "charmgo.manifest is missing")
	if err := os.CopyFS(dir, os.DirFS("../chare/internal/restart/testdata/v1")); err != nil {
		t.Fatal(err)
	}
	listing := strings.Join(strings.Fields(inspect(dir).OK(t)), " ")
	for _, want := range []string{"restart.test", "version 1", "PEs 4 processes 2", "status ok", "single chare 1 ", "restart.worker"} {
		if !strings.Contains(listing, want) {
			t.Errorf("no %q in %s", want, listing)
		}
	}
	inspect(dir, "other").Fails(t, `"other" follows`)

	parts, _ := filepath.Glob(filepath.Join(dir, "*-3.part"))
	content, err := os.ReadFile(parts[0])
	if err == nil {
		content[50] ^= 1
		err = os.WriteFile(parts[0], content, 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
	result := inspect(dir)
	if result.Fails(t, parts[0], "altered"); result.Stdout != "" {
		t.Errorf("a damaged checkpoint was listed: %s", result.Stdout)
	}
}
