// Primes finds Mersenne primes, which are one less than a power of two. It tests
// one exponent after another on all PEs, and stops when it has enough.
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

// mersenne returns 2^p - 1 if that is prime, and otherwise nil.
var mersenne = task.Register(func(_ *chare.Ctx, p uint) (*big.Int, error) {
	one := big.NewInt(1)
	if m := new(big.Int).Lsh(one, p); m.Sub(m, one).ProbablyPrime(0) {
		return m, nil
	}
	return nil, nil
})

func exponents(yield func(uint) bool) {
	for p := uint(2); yield(p); p++ {
	}
}

func main() {
	n := flag.Uint("n", 17, "how many to find")
	flag.Parse()

	chare.Main(func(c *chare.Ctx) error {
		for prime, err := range mersenne.Map(c, exponents) {
			if err != nil || *n == 0 {
				return err
			}
			if prime != nil {
				fmt.Printf("2^%d - 1 is prime\n", prime.BitLen())
				*n--
			}
		}
		return nil
	})
}
