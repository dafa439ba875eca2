package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file reads NIST's Matrix Market format: a header, a line of sizes, and an entry on each
// further line. See https://math.nist.gov/MatrixMarket/formats.html.

const (
	maxEntries   = 200_000_000 // the body holds the whole matrix
	maxLineBytes = 1 << 20     // the format allows 1024, which comments often pass
)

// An entry is one line of the file. Its row and column count from 0.
type entry struct {
	row, column int32
	value       float64
	line        int
}

// A market is a file, as far as it has been read.
type market struct {
	lines *bufio.Scanner
	line  int

	dense, symmetric bool
	field            string // real, double, integer or pattern
	size, declared   int    // rows, and entries
	entries          []entry
}

// readMarket reads a square matrix. An error in the file starts with its line.
func readMarket(r io.Reader) (*market, error) {
	m := &market{lines: bufio.NewScanner(r)}
	m.lines.Buffer(nil, maxLineBytes)
	err := m.read()
	switch cause := m.lines.Err(); {
	case errors.Is(cause, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d: it is longer than %d bytes", m.line+1, maxLineBytes)
	case cause != nil:
		return nil, cause
	case err != nil:
		return nil, fmt.Errorf("line %d: %w", max(m.line, 1), err)
	}
	return m, nil
}

func (m *market) read() error {
	if err := m.readHeader(); err != nil {
		return err
	}
	if err := m.readSizes(m.next()); err != nil {
		return err
	}
	for words := m.next(); words != nil; words = m.next() {
		if len(m.entries) == m.declared {
			return fmt.Errorf("there are more entries than the %d that the file declares", m.declared)
		}
		if err := m.readEntry(words); err != nil {
			return err
		}
	}
	if len(m.entries) < m.declared {
		return fmt.Errorf("the file ends after %d of its %d entries", len(m.entries), m.declared)
	}
	return nil
}

// nextText returns the next line that is not blank, or "" at the end.
func (m *market) nextText() string {
	for m.lines.Scan() {
		m.line++
		if text := strings.TrimSpace(strings.TrimPrefix(m.lines.Text(), "\uFEFF")); text != "" {
			return text
		}
	}
	return ""
}

// next returns the words of the next line that has more than a comment, or nil at the end.
func (m *market) next() []string {
	for text := m.nextText(); text != ""; text = m.nextText() {
		if data, _, _ := strings.Cut(text, "%"); data != "" {
			return strings.Fields(data)
		}
	}
	return nil
}

func (m *market) readHeader() error {
	text := m.nextText()
	words := strings.Fields(strings.ToLower(text))
	switch {
	case text == "":
		return errors.New("the file is empty")
	case strings.HasPrefix(text, "\x1f\x8b"):
		return errors.New("the file is compressed with gzip; unpack it first")
	case strings.Contains(text, "\x00"):
		return errors.New("the file is binary or UTF-16; save it as ASCII or UTF-8")
	case strings.Contains(text, "\r"):
		return errors.New("the lines end in CR alone; save the file with LF or CRLF")
	case len(words) != 5 || words[0] != "%%matrixmarket":
		return fmt.Errorf("want a header such as %q, found %.60q", "%%MatrixMarket matrix coordinate real symmetric", text)
	}
	m.dense, m.field, m.symmetric = words[2] == "array", words[3], words[4] == "symmetric"
	if m.dense && m.field == "pattern" {
		return errors.New("an array cannot be a pattern")
	}
	for i, allowed := range [][]string{{"matrix"}, {"coordinate", "array"}, {"real", "double", "integer", "pattern"}, {"general", "symmetric"}} {
		if word := words[i+1]; !slices.Contains(allowed, word) {
			return fmt.Errorf("the header has %.30q where this solver needs %s", word, strings.Join(allowed, " or "))
		}
	}
	return nil
}

func (m *market) readSizes(words []string) error {
	names := []string{"rows", "columns", "entries"}
	if m.dense {
		names = names[:2]
	}
	if len(words) != len(names) {
		return fmt.Errorf("want the numbers of %s, found %s", strings.Join(names, ", "), describe(words))
	}
	var sizes [3]int64
	for i, word := range words {
		var err error
		sizes[i], err = strconv.ParseInt(word, 10, 64) // one out of range becomes the nearest that is not
		if errors.Is(err, strconv.ErrSyntax) || sizes[i] < 0 {
			return fmt.Errorf("the number of %s is %.30q, which is no whole number from 0 up", names[i], word)
		}
		if sizes[i] > maxEntries {
			return fmt.Errorf("%.30s %s are more than the limit of %d", word, names[i], maxEntries)
		}
	}
	rows, columns, entries := sizes[0], sizes[1], sizes[2]
	if m.dense && m.symmetric {
		entries = rows * (rows + 1) / 2
	} else if m.dense {
		entries = rows * columns
	}
	switch {
	case rows != columns:
		return fmt.Errorf("the matrix is not square: it has %d rows and %d columns", rows, columns)
	case rows == 0:
		return errors.New("the matrix has no rows")
	case entries > maxEntries:
		return fmt.Errorf("%d entries are more than the limit of %d", entries, maxEntries)
	case entries < rows: // so memory follows what the file has, and not what it declares
		return fmt.Errorf("the matrix is not positive definite: %d entries cannot fill the diagonal of %d rows", entries, rows)
	}
	m.size, m.declared = int(rows), int(entries)
	return nil
}

func describe(words []string) string {
	if words == nil {
		return "the end of the file"
	}
	return fmt.Sprintf("%.60q", strings.Join(words, " "))
}

func (m *market) readEntry(words []string) (err error) {
	n, want := 3, "a row, a column and a value"
	if m.dense {
		n, want = 1, "one value"
	} else if m.field == "pattern" {
		n, want = 2, "a row and a column"
	}
	if len(words) != n {
		return fmt.Errorf("want %s, found %s", want, describe(words))
	}
	e := entry{value: 1, line: m.line}
	if m.dense {
		e.row, e.column = m.nextPlace()
	} else if e.row, err = m.parseIndex("row", words[0]); err == nil {
		e.column, err = m.parseIndex("column", words[1])
	}
	if err == nil && m.field != "pattern" {
		e.value, err = m.parseValue(words[n-1])
	}
	m.entries = append(m.entries, e)
	return err
}

// nextPlace returns that of an array's next value. They go down each column, from the diagonal if
// the matrix is symmetric.
func (m *market) nextPlace() (row, column int32) {
	if len(m.entries) == 0 {
		return 0, 0
	}
	switch last := m.entries[len(m.entries)-1]; {
	case int(last.row)+1 < m.size:
		return last.row + 1, last.column
	case m.symmetric:
		return last.column + 1, last.column + 1
	default:
		return 0, last.column + 1
	}
}

func (m *market) parseIndex(name, word string) (int32, error) {
	i, err := strconv.ParseInt(word, 10, 32)
	if err != nil || i < 1 || int(i) > m.size {
		return 0, fmt.Errorf("the %s is %.30q, but must be a whole number from 1 to %d", name, word, m.size)
	}
	return int32(i - 1), nil
}

// fortran matches the exponents that Go lacks: Fortran writes 1.5D+03, and 1.5+100 for lack of room.
var fortran = regexp.MustCompile(`^([-+]?\d*\.?\d*)[dD]([-+]?\d+)$|^([-+]?\d*\.\d*)([-+]\d{3})$`)

func (m *market) parseValue(word string) (float64, error) {
	value, err := strconv.ParseFloat(word, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		value, err = strconv.ParseFloat(fortran.ReplaceAllString(word, "${1}${3}e${2}${4}"), 64)
	}
	switch {
	case strings.Contains(word, ","):
		return 0, fmt.Errorf("the value %.30q has a comma; write a decimal point, and no separators", word)
	case errors.Is(err, strconv.ErrSyntax) || strings.ContainsAny(word, "xX_"):
		return 0, fmt.Errorf("the value %.30q is not a number", word)
	case math.IsNaN(value) || math.IsInf(value, 0):
		return 0, fmt.Errorf("the value %.30q is not a finite float64", word)
	case m.field == "integer" && value != math.Trunc(value):
		return 0, fmt.Errorf("the value %.30q is not an integer, as the header says", word)
	}
	return value, nil
}
