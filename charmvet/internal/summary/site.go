package summary

import (
	"fmt"
	"go/ast"
	"go/token"
	"path/filepath"
	"strings"
)

// A Site is a place in the source.
type Site struct {
	Package string
	Line    string // as in "mesh/cell.go:12"
	Column  int
	Ignored bool // a comment asks for silence there

	pos token.Pos
}

// Pos is meaningful only while the site's own package is analysed.
func (s Site) Pos() token.Pos { return s.pos }

// ID tells the site from all others.
func (s Site) ID() string { return fmt.Sprint(s.Package, " ", s.Line, ":", s.Column) }

type line struct {
	file   string
	number int
}

func (b *builder) lineOf(pos token.Pos) line {
	at := b.pass.Fset.Position(pos)
	return line{at.Filename, at.Line}
}

func (b *builder) site(pos token.Pos) Site {
	at := b.pass.Fset.Position(pos)
	return Site{
		Package: b.out.Path,
		Line:    fmt.Sprintf("%s/%s:%d", filepath.Base(filepath.Dir(at.Filename)), filepath.Base(at.Filename), at.Line),
		Column:  at.Column,
		Ignored: b.ignored[line{at.Filename, at.Line}],
		pos:     pos,
	}
}

// findIgnored notes the lines that have a directive with a reason, at their end or alone above them.
func (b *builder) findIgnored(file *ast.File) {
	for _, group := range file.Comments {
		for _, comment := range group.List {
			reason, ok := strings.CutPrefix(comment.Text, "//charmvet:ignore ")
			if !ok || strings.TrimSpace(reason) == "" {
				continue
			}
			at := b.lineOf(comment.Pos())
			if !b.hasCode(file, at) {
				at.number = b.lineOf(group.End()).number + 1
			}
			b.ignored[at] = true
		}
	}
}

func (b *builder) hasCode(file *ast.File, at line) bool {
	for node := range ast.Preorder(file) {
		switch node.(type) {
		case *ast.Comment, *ast.CommentGroup:
		default:
			if b.lineOf(node.Pos()) == at || b.lineOf(node.End()) == at {
				return true
			}
		}
	}
	return false
}
