package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

const (
	symmetric = "%%MatrixMarket matrix coordinate real symmetric\n"
	general   = "%%MatrixMarket matrix coordinate real general\n"
	clean     = symmetric + "3 3 5\n1 1 4\n2 1 -1\n2 2 50\n3 2 2\n3 3 6\n"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := Rows{
		Start: []int32{0, 2, 5, 7}, Columns: []int32{0, 1, 0, 1, 2, 1, 2},
		Values: []float64{4, -1, -1, 50, 2, 2, 6}, Diagonal: []float64{4, 50, 6},
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"clean":               clean,
		"CRLF and a BOM":      "\uFEFF" + replace("\n", "\r\n"),
		"no last newline":     strings.TrimSpace(clean),
		"blanks and tabs":     "\n" + replace("\n", " \n\n  ", " ", "\t "),
		"comments":            replace("\n", "\n% caf\xe9 "+strings.Repeat("=", 70000)+"\n", "50", "50 % stiff"),
		"upper case":          strings.ToUpper(clean),
		"integer":             replace("real", "integer"),
		"double":              replace("real", "double"),
		"exponents":           replace("50", "0.5D+02", "1 4", "1 +.4d1", "-1", "-1.E0", "3 6", "3 60.0-001"),
		"upper triangle":      replace("2 1", "1 2", "3 2 2", "2 3 2"),
		"duplicates":          symmetric + "3 3 7\n3 3 6\n2 2 20\n1 1 4\n2 1 -3\n2 2 30\n3 2 2\n2 1 2\n",
		"general, with a 0":   general + "3 3 8\n1 1 4\n2 1 -1\n1 2 -1\n2 2 50\n3 2 2\n2 3 2\n3 3 6\n1 3 0\n",
		"general, with noise": general + "3 3 8\n1 1 4\n2 1 -1\n1 2 -1.0000000000000002\n2 2 50\n3 2 2\n2 3 2\n3 3 6\n1 3 3e-16\n",
		"array":               "%%MatrixMarket matrix array real general\n3 3\n4\n-1\n0\n-1\n50\n2\n0\n2\n6\n",
		"symmetric array":     "%%MatrixMarket matrix array real symmetric\n3 3\n4\n-1\n0\n50\n2\n6\n",
	} {
		a, err := read(strings.NewReader(text))
		if err != nil || a.String() != want.String() || !slices.Equal(a.Diagonal, want.Diagonal) {
			t.Errorf("%s: got %#v, %v", name, a, err)
		}
	}
	a, err := read(strings.NewReader("%%MatrixMarket matrix coordinate pattern symmetric\n2 2 4\n1 1\n2 1\n2 2\n2 2\n"))
	if err != nil || !slices.Equal(a.Values, []float64{1, 1, 1, 1}) {
		t.Errorf("pattern: got %#v, %v", a, err)
	}
}

func TestABadFileGetsItsLineAndTheCause(t *testing.T) {
	replace := func(old, text string) string { return strings.Replace(clean, old, text, 1) }
	for _, c := range []struct{ text, want string }{
		{"", "line 1: the file is empty"},
		{"\x1f\x8b\x08\x00", "line 1: the file is compressed with gzip"},
		{"\xff\xfe%\x00%\x00", "line 1: the file is binary or UTF-16"},
		{strings.ReplaceAll(clean, "\n", "\r"), "line 1: the lines end in CR alone"},
		{"3 3 5\n", `line 1: want a header such as "%%MatrixMarket matrix`},
		{replace("real", "complex"), `line 1: the header has "complex" where this solver needs real or`},
		{replace("symmetric", "skew-symmetric"), `line 1: the header has "skew-symmetric"`},
		{replace("coordinate real", "array pattern"), "line 1: an array cannot be a pattern"},
		{symmetric + "% only this\n", "line 2: want the numbers of rows, columns, entries, found the end of the file"},
		{replace("3 3 5", "3 3 -5"), `line 2: the number of entries is "-5"`},
		{replace("3 3 5", "3 4 5"), "line 2: the matrix is not square: it has 3 rows and 4 columns"},
		{replace("3 3 5", "0 0 0"), "line 2: the matrix has no rows"},
		{replace("3 3 5", "3 3 99999999999999999999"), "line 2: 99999999999999999999 entries are more than the limit"},
		{replace("3 3 5", "100000000 100000000 5"), "line 2: the matrix is not positive definite: 5 entries cannot fill"},
		{replace("3 3 5", "200000000 200000000 200000000"), "line 7: the file ends after 5 of its 200000000 entries"},
		{"%%MatrixMarket matrix array real general\n100000 100000\n", "line 2: 10000000000 entries are more than the limit"},
		{clean + "3 1 1\n", "line 8: there are more entries than the 5"},
		{replace("2 1 -1", "2 1"), `line 4: want a row, a column and a value, found "2 1"`},
		{replace("2 1 -1", "2 0 -1"), `line 4: the column is "0", but must be a whole number from 1 to 3`},
		{replace("2 1 -1", "4 1 -1"), `line 4: the row is "4"`},
		{replace("50", "5,0"), `line 5: the value "5,0" has a comma`},
		{replace("50", "5-1"), `line 5: the value "5-1" is not a number`},
		{replace("50", "0x1p4"), `line 5: the value "0x1p4" is not a number`},
		{replace("50", "NaN"), `line 5: the value "NaN" is not a finite`},
		{replace("50", "1D999"), `line 5: the value "1D999" is not a finite`},
		{replace("50", strings.Repeat("5", maxLineBytes)), "line 5: it is longer than"},
		{strings.Replace(replace("50", "5.5"), "real", "integer", 1), `line 5: the value "5.5" is not an integer`},
		{symmetric + "1 1 2\n1 1 1e308\n1 1 1e308\n", "line 3: the entries at (1, 1) add up to more"},
		{replace("3 2 2", "1 2 -1"), "line 6: a symmetric file has only one triangle, but this has (1, 2) and, on line 4, (2, 1)"},
		{replace("symmetric", "general"), "line 4: the matrix is not symmetric: it has -1 at (2, 1), but 0 at (1, 2)"},
		{general + "2 2 4\n1 1 1e30\n2 1 -1\n1 2 500\n2 2 4\n", "line 5: the matrix is not symmetric"},
		{general + "2 2 3\n1 1 4\n2 1 -1\n1 2 -1.0000000000000002\n", "the matrix is not positive definite: its diagonal has no entry at (2, 2)"},
		{replace("50", "-50"), "line 5: the matrix is not positive definite: its diagonal has -50 at (2, 2)"},
		{replace("2 2 50", "3 1 1"), "the matrix is not positive definite: its diagonal has no entry at (2, 2)"},
	} {
		if _, err := read(strings.NewReader(c.text)); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(clean)
	f.Add("%%MatrixMarket matrix array integer general\n2 2\n2\n1\n1\n2\n")
	f.Fuzz(func(t *testing.T, text string) {
		a, err := read(strings.NewReader(text))
		if err != nil {
			return
		}
		if !slices.IsSorted(a.Start) || slices.Min(a.Diagonal) <= 0 || int(slices.Max(a.Columns)) != len(a.Diagonal)-1 {
			t.Errorf("got %#v", a)
		}
	})
}

// plateText returns the file of heat flow in a square plate with a cold rim. Each point is joined to
// its nearest neighbours, and in the first quarter to all within two steps, so those rows are fuller.
func plateText(side int) string {
	var lines []string
	diagonal := make([]int, side*side)
	for i := range diagonal {
		x, y := i%side, i/side
		if min(x, y) == 0 || max(x, y) == side-1 {
			diagonal[i]++
		}
		for j := max(i-2*side-2, 0); j < i; j++ {
			dx, dy := max(x-j%side, j%side-x), y-j/side
			if dx+dy == 1 || y < side/4 && max(dx, dy) <= 2 {
				lines = append(lines, fmt.Sprintln(i+1, j+1, -1))
				diagonal[i]++
				diagonal[j]++
			}
		}
	}
	for i, d := range diagonal {
		lines = append(lines, fmt.Sprintln(i+1, i+1, d))
	}
	return symmetric + "% Heat flow in a plate. Written by: go test ./examples/cg -run Plate -update\n" +
		fmt.Sprintln(len(diagonal), len(diagonal), len(lines)) + strings.Join(lines, "")
}

var update = flag.Bool("update", false, "write plate.mtx")

func TestPlateIsUpToDate(t *testing.T) {
	want := plateText(16)
	if *update {
		if err := os.WriteFile("plate.mtx", []byte(want), 0o666); err != nil {
			t.Fatal(err)
		}
	} else if strings.ReplaceAll(string(plate), "\r", "") != want {
		t.Error("plate.mtx is not what plateText gives")
	}
}
