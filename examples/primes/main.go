// Primes finds Mersenne primes. It tests one exponent after another on all PEs,
// and stops when it has enough.
//
//	go run ./charmrun +p2 ./examples/primes -n 18
package main

import (
	"flag"
	"fmt"
	"math/big"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/task"
)

var isMersenne = task.Register(func(_ *chare.Ctx, p uint) (bool, error) {
	one := big.NewInt(1)
	m := new(big.Int).Lsh(one, p)
	return m.Sub(m, one).ProbablyPrime(0), nil
})

func naturals(yield func(uint) bool) {
	for p := uint(0); yield(p); p++ {
	}
}

func main() {
	wanted := flag.Uint("n", 17, "how many to find")
	flag.Parse()

	chare.Main(func(c *chare.Ctx) error {
		var p, found uint
		for prime, err := range isMersenne.Map(c, naturals) {
			if err != nil || found == *wanted {
				return err
			}
			if prime {
				fmt.Printf("2^%d - 1\n", p)
				found++
			}
			p++
		}
		return nil
	})
}
