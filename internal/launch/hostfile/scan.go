package hostfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// lines decodes a file as editors save it: UTF-8 or, with a byte-order mark,
// UTF-16, with any of the three line ends.
func lines(data []byte) []string {
	text := string(data)
	for mark, order := range map[string]binary.ByteOrder{"\xff\xfe": binary.LittleEndian, "\xfe\xff": binary.BigEndian} {
		if bytes.HasPrefix(data, []byte(mark)) {
			units := make([]uint16, len(data)/2)
			for i := range units {
				units[i] = order.Uint16(data[2*i:])
			}
			text = string(utf16.Decode(units))
		}
	}
	// A mark may stand anywhere in files that were joined.
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(text), "\n")
}

// A scanner takes words from one line. Either kind of quote groups, and an
// unquoted # starts a comment.
type scanner struct {
	rest string
	err  error
}

func (s *scanner) next() (string, bool) { return s.until("") }

// until returns the next word, which any rune of stop ends too.
func (s *scanner) until(stop string) (string, bool) {
	s.skipSpace()
	if s.rest == "" || s.rest[0] == '#' {
		return "", false
	}
	var word strings.Builder
	var quote rune
	line := s.rest
	s.rest = ""
	for i, r := range line {
		switch {
		case quote == 0 && (unicode.IsSpace(r) || strings.ContainsRune("#"+stop, r)):
			s.rest = line[i:]
			return word.String(), true
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote != 0 && r == quote:
			quote = 0
		default:
			word.WriteRune(r)
		}
	}
	if quote != 0 {
		s.err = fmt.Errorf("the quote in %s is not closed", line)
	}
	return word.String(), quote == 0
}

func (s *scanner) skipSpace() { s.rest = strings.TrimLeftFunc(s.rest, unicode.IsSpace) }

// key returns a qualifier's name, and skips an = after it.
func (s *scanner) key() (string, bool) {
	key, ok := s.until("=")
	s.skipSpace()
	s.rest = strings.TrimPrefix(s.rest, "=")
	return key, ok
}

// value returns a qualifier's value: the next word or, if whole is set and there
// are several, the rest of the line for a shell to read.
func (s *scanner) value(whole bool) (string, bool) {
	line := strings.TrimSpace(s.rest)
	word, ok := s.next()
	if !whole {
		return word, ok && !strings.HasPrefix(word, "++")
	}
	if _, more := s.next(); more {
		word = line
	}
	s.rest = ""
	return word, ok && s.err == nil
}

// Words splits a command line at spaces, outside quotes.
func Words(line string) ([]string, error) {
	s := scanner{rest: line}
	var words []string
	for {
		word, ok := s.next()
		if !ok {
			return words, s.err
		}
		words = append(words, word)
	}
}
