package registry

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// A Move is the import paths of a program's main package, then and now. Either may be unknown.
type Move struct{ From, To string }

// follow returns earlier, with today's symbols for the items that have moved with the program.
func (m Move) follow(earlier, today Roster) Roster {
	from, to := m.From, m.To
	if from == "" || to == "" || from == to {
		return earlier
	}
	// If old/cmd/x has become new/cmd/x, then all of old may have become new.
	for path.Base(from) == path.Base(to) && strings.Contains(from, "/") && strings.Contains(to, "/") {
		from, to = path.Dir(from), path.Dir(to)
	}
	moved := regexp.MustCompile(`(^|[^\w./~-])` + regexp.QuoteMeta(from) + `([./]|$)`)
	symbols := map[string]string{}
	for _, item := range today {
		symbols[unescaped(item.Symbol)] = item.Symbol
	}
	earlier = slices.Clone(earlier)
	for i := range earlier {
		was := unescaped(earlier[i].Symbol)
		_, stayed := symbols[was]
		now, found := symbols[moved.ReplaceAllString(was, "${1}"+to+"${2}")]
		if found && !stayed {
			earlier[i].Symbol = now
		}
	}
	return earlier
}

// unescaped undoes what the linker does to a dot in the last element of a path.
func unescaped(symbol string) string { return strings.ReplaceAll(symbol, "%2e", ".") }
