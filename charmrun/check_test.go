package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestFindChecker(t *testing.T) {
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	requiring := strings.Replace(read("go.mod"), module, "app", 1) + "require " + module + " v0.0.0\nreplace " + module + " => " + strconv.Quote(root) + "\n"
	t.Setenv("GOPROXY", "off")
	for name, c := range map[string]struct{ mod, want string }{
		"no module":         {"", filepath.Join(root, checker)},
		"another module":    {"module app\n", filepath.Join(root, checker)},
		"one that needs it": {requiring, module + "/" + checker},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if c.mod != "" {
				if err := errors.Join(os.WriteFile("go.mod", []byte(c.mod), 0o600), os.WriteFile("go.sum", []byte(read("go.sum")), 0o600)); err != nil {
					t.Fatal(err)
				}
			}
			if got, err := findChecker(); got != c.want {
				t.Errorf("got %s and %v, want %s", got, err, c.want)
			}
		})
	}
	t.Setenv("PATH", "")
	if _, err := findChecker(); err == nil || !strings.Contains(err.Error(), "already built") {
		t.Errorf("without Go: %v", err)
	}
}
