// Package docstest checks the code and the links in the manual.
package docstest

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root = "../../.."

// read returns the text of the repository's files whose names end in suffix.
func read(t *testing.T, suffix string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && path != root && strings.HasPrefix(d.Name(), "."):
			return fs.SkipDir
		case !d.IsDir() && strings.HasSuffix(path, suffix):
			text, err := os.ReadFile(path)
			files[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
			return err
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), suffix, err)
	}
	return files
}

// Each block of Go is an excerpt of a source file, or a whole file that compiles.
func TestGoBlocks(t *testing.T) {
	var sources strings.Builder
	for _, text := range read(t, ".go") {
		sources.WriteString(unindent(text) + "\x00")
	}
	var whole []string
	for path, text := range read(t, ".md") {
		for _, b := range parse(text).code {
			switch {
			case strings.Contains(sources.String(), unindent(b.text)):
			case packageClause.MatchString(b.text):
				// The directive makes the compiler's errors point into the page.
				whole = append(whole, fmt.Sprintf("//line %s:%d\n%s", absolute(t, path), b.line, b.text))
			default:
				t.Errorf("%s:%d: this block is neither a whole file nor an excerpt of one:\n%s", path, b.line, b.text)
			}
		}
	}
	if out, err := compile(t, whole); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

// compile builds each file as a package of this module, without linking.
func compile(t *testing.T, files []string) ([]byte, error) {
	dir, replace := t.TempDir(), map[string]string{}
	args := []string{"list", "-export", "-f", "{{/* only errors */}}", "-overlay", filepath.Join(dir, "overlay.json")}
	for i, text := range files {
		pkg, file := absolute(t, fmt.Sprint("block", i)), filepath.Join(dir, fmt.Sprint(i))
		write(t, file, []byte(text))
		replace[filepath.Join(pkg, "block.go")] = file
		args = append(args, pkg)
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, "overlay.json"), overlay)
	return exec.Command("go", args...).CombinedOutput()
}

func TestCompileCanFail(t *testing.T) {
	out, err := compile(t, []string{"package main\n\nfunc main() { missing() }\n"})
	if err == nil || !strings.Contains(string(out), "undefined: missing") {
		t.Errorf("got %v:\n%s", err, out)
	}
}

func TestLinks(t *testing.T) {
	pages := read(t, ".md")
	for path, text := range pages {
		for _, link := range parse(text).links {
			u, err := url.Parse(link.text)
			if err != nil {
				t.Errorf("%s:%d: %v", path, link.line, err)
				continue
			}
			if u.IsAbs() {
				continue
			}
			target := path
			if u.Path != "" {
				target = filepath.Join(filepath.Dir(path), u.Path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s:%d: %v", path, link.line, err)
			} else if page, ok := pages[target]; ok && u.Fragment != "" && !slices.Contains(parse(page).anchors, u.Fragment) {
				t.Errorf("%s:%d: %s has no heading #%s", path, link.line, target, u.Fragment)
			}
		}
	}
}

func absolute(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}
