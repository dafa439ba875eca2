package docstest

import (
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// A page is what the tests need of a Markdown file.
type page struct {
	code    []snippet // blocks of Go
	links   []snippet // their targets
	anchors []string
}

type snippet struct {
	line int
	text string
}

var (
	packageClause = regexp.MustCompile(`(?m)^package \w+`)
	codeSpan      = regexp.MustCompile("`[^`]*`")
	linkTarget    = regexp.MustCompile(`\]\(([^)\s]+)`)
	heading       = regexp.MustCompile(`^#+ (.*)`)
	notInAnchor   = regexp.MustCompile(`[^\pL\pN _-]`)
	indent        = regexp.MustCompile(`(?m)^[ \t]+`)
)

func parse(text string) (p page) {
	fenced, inGo := false, false
	for i, line := range strings.Split(text, "\n") {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence:
			fenced = !fenced
			if inGo = fenced && language == "go"; inGo {
				p.code = append(p.code, snippet{line: i + 2})
			}
		case inGo:
			p.code[len(p.code)-1].text += line + "\n"
		case !fenced:
			for _, m := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
				p.links = append(p.links, snippet{i + 1, m[1]})
			}
			if m := heading.FindStringSubmatch(line); m != nil {
				p.anchors = append(p.anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
			}
		}
	}
	return p
}

// unindent lets an excerpt stand at the margin. It must still be whole lines.
func unindent(text string) string { return "\n" + indent.ReplaceAllString(text, "") }

func TestParse(t *testing.T) {
	got := parse("# From Charm++, `now`\n[`a`](a.md#b) `Sum[V](x)`\n```go\nf[T](y)\n```\n```sh\n# no\n```\n![c](c.png)")
	want := page{
		code:    []snippet{{4, "f[T](y)\n"}},
		links:   []snippet{{2, "a.md#b"}, {9, "c.png"}},
		anchors: []string{"from-charm-now"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
