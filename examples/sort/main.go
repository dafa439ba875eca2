// Sort sorts numbers and words with one generic library of chares, package dist,
// and checks both against a sequential sort.
//
//	go run ./charmrun +p2 ./examples/sort -n 1000000
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/examples/sort/dist"
)

var (
	n     = flag.Int("n", 1_000_000, "items of each type")
	parts = flag.Int("parts", 16, "chares that share them")
)

func init() {
	dist.Register(cmp.Compare[float64])
	dist.Register(cmp.Compare[string])
}

func main() {
	flag.Parse()
	chare.Main(func(c *chare.Ctx) error {
		if *n < 0 || *parts < 1 {
			return errors.New("want -n of at least 0, and -parts of at least 1")
		}
		random := rand.New(rand.NewPCG(1, 2))
		if err := sortAndCheck(c, "numbers", *n, *parts, random.ExpFloat64); err != nil {
			return err
		}
		return sortAndCheck(c, "words", *n, *parts, func() string { return strconv.FormatUint(random.Uint64(), 36) })
	})
}

func sortAndCheck[E cmp.Ordered](c *chare.Ctx, what string, n, parts int, next func() E) error {
	items := make([]E, n)
	for i := range items {
		items[i] = next()
	}
	list := dist.NewList[E](c, parts)
	for i := range parts {
		list.Append(c, i, items[i*n/parts:(i+1)*n/parts])
	}
	list.Sort(c)

	var sorted []E
	largest := 0
	for i := range parts {
		part := list.Part(c, i)
		sorted, largest = append(sorted, part...), max(largest, len(part))
	}
	if slices.Sort(items); !slices.Equal(sorted, items) {
		return fmt.Errorf("the %s differ from a sequential sort", what)
	}
	fmt.Printf("sorted %d %s, at most %d in a part\n", len(sorted), what, largest)
	return nil
}
