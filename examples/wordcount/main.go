// Wordcount counts the words of a UTF-8 text file, and writes a line for each with
// its count. The members of an array read the file together, send each word to the
// one that its hash names, and write the result together. The body then checks that
// against a sequential count.
//
//	go run ./charmrun +p2 ./examples/wordcount -in docs/model.md -out counts.txt
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/fileio"
)

var (
	in      = flag.String("in", "README.md", "the text to count")
	out     = flag.String("out", "counts.txt", "the file to write")
	members = flag.Int("members", 16, "how many share the work")
	verify  = flag.Bool("verify", true, "count again sequentially, and compare")
)

// Counter has the counts of the words that hash to its index.
type Counter struct{}

// Totals is what the counters have found together.
type Totals struct{ Words, Different int }

func init() { chare.Entry((*Counter).Run).Threaded() }

func main() {
	flag.Parse()
	chare.Main(func(c *chare.Ctx) error {
		if *members < 1 || flag.NArg() > 0 {
			return errors.New("usage: wordcount [-in FILE] [-out FILE] [-members N], with N at least 1")
		}
		if isSameFile(*in, *out) {
			return fmt.Errorf("-out %s would replace the text", *out)
		}
		done := chare.NewFuture[Totals](c)
		chare.NewArray(c, chare.Shape{*members}, (*Counter).Run, done.Callback())
		totals := done.Get(c)
		fmt.Printf("%d words, %d different, in %s\n", totals.Words, totals.Different, *out)
		if !*verify {
			return nil
		}
		return compare()
	})
}

// Run is one counter's whole part.
func (*Counter) Run(c *chare.Ctx, done chare.Callback[Totals]) {
	text, err := fileio.ReadSplit(c, *in, '\n')
	if err != nil {
		c.Abort(err)
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		c.Abort(fmt.Errorf("%s is not text in UTF-8; save it as that", *in))
	}
	parts := make([]map[string]int, *members)
	for word, n := range count(text) {
		owner := int(crc32.ChecksumIEEE([]byte(word)) % uint32(*members))
		if parts[owner] == nil {
			parts[owner] = map[string]int{}
		}
		parts[owner][word] = n
	}
	own, words := map[string]int{}, 0
	for _, part := range chare.Alltoall(c, parts) {
		for word, n := range part {
			own[word] += n
			words += n
		}
	}
	if err := fileio.WriteOrdered(c, *out, []byte(strings.Join(lines(own), ""))); err != nil {
		c.Abort(err)
	}
	chare.Contribute(c, Totals{words, len(own)}, chare.Sum[Totals](), done)
}

// count takes a word to be a run of letters, accents and digits, in lower case.
func count(text []byte) map[string]int {
	counts := map[string]int{}
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) }) {
		counts[strings.ToLower(string(word))]++
	}
	return counts
}

func lines(counts map[string]int) (all []string) {
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		all = append(all, fmt.Sprintf("%s\t%d\n", word, counts[word]))
	}
	return all
}

func isSameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func compare() error {
	text, err := os.ReadFile(*in)
	if err != nil {
		return err
	}
	written, err := os.ReadFile(*out)
	if err != nil {
		return err
	}
	if !slices.Equal(slices.Sorted(strings.Lines(string(written))), slices.Sorted(slices.Values(lines(count(text))))) {
		return errors.New("the counts differ from the sequential ones")
	}
	fmt.Println("matches the sequential count")
	return nil
}
