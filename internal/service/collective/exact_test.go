package collective_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// drawFloats returns a member's vector, of either sign, over some orders of magnitude.
func drawFloats(key, n, orders int) []float64 {
	random := rand.New(rand.NewPCG(uint64(key), 1))
	v := make([]float64, n)
	for i := range v {
		v[i] = random.NormFloat64() * math.Pow10(random.IntN(orders)-orders/2)
	}
	return v
}

func TestExactSumOfALongVectorIsCorrectlyRoundedEverywhere(t *testing.T) {
	const members, n = 7, 1500
	for _, orders := range []int{1, 7, 40, 600} {
		var vectors [members][]float64
		for key := range vectors {
			vectors[key] = drawFloats(key, n, orders)
		}
		want := make([]float64, n)
		for i := range want {
			total := new(big.Float).SetPrec(2200)
			for _, v := range vectors {
				total.Add(total, big.NewFloat(v[i]))
			}
			want[i], _ = total.Float64()
		}
		check := entry(func(_ *cell, c *ctx, got []float64) { expect(c, "Contribute", got, want) })
		body := onAll(members, func(_ *cell, c *ctx, key int) {
			op := chare.ExactSum[[]float64]()
			expect(c, "Allreduce", chare.Allreduce(c, vectors[key], op), want)
			chare.Contribute(c, vectors[key], op, chare.ToAll(chare.ArrayOf[cell](c), check))
			v := drawFloats(key, n, orders)
			chare.AllreduceInto(c, &v, op)
			expect(c, "AllreduceInto", v, want)
		})
		for _, cfg := range []charetest.Config{{PEs: 1, Seeds: 1}, {PEs: 2, Seeds: 3}, {PEs: 7, Seeds: 4}, {PEs: 6, PEsPerNode: 2, Seeds: 4}} {
			charetest.Run(t, cfg, body)
		}
	}
}

type sums = chare.Reducer[[]float64]

var summings = map[string]func(c *ctx, v []float64, op sums){
	"Allreduce": func(c *ctx, v []float64, op sums) { chare.Allreduce(c, v, op) },
	"Contribute": func(c *ctx, v []float64, op sums) {
		chare.Contribute(c, v, op, chare.To(chare.ArrayOf[cell](c).At(0), dropFloats))
		chare.Barrier(c)
	},
}

var dropFloats = entry(func(*cell, *ctx, []float64) {})

// timeExactSum prints the least time of ExactSum over that of Sum. They take turns.
var timeExactSum = threaded(func(_ *cell, c *ctx, all done) {
	v := drawFloats(c.Index()[0], 1<<20, 7)
	least := [2]time.Duration{time.Hour, time.Hour}
	for range 10 {
		for i, op := range []sums{chare.Sum[[]float64](), chare.ExactSum[[]float64]()} {
			chare.Barrier(c)
			began := time.Now()
			summings[os.Args[1]](c, v, op)
			chare.Barrier(c)
			least[i] = min(least[i], time.Since(began))
		}
	}
	if c.Index()[0] == 0 {
		fmt.Println(float64(least[1]) / float64(least[0]))
	}
	chare.Arrive(c, all)
})

func compareSums(c *ctx) error {
	members, err := strconv.Atoi(os.Args[2])
	if err != nil {
		return err
	}
	all := chare.NewFuture[none](c)
	chare.NewArray(c, chare.Shape{members}, timeExactSum, all.Callback())
	all.Get(c)
	return nil
}

// BenchmarkExactSum sums vectors of 8 MiB on two processes.
func BenchmarkExactSum(b *testing.B) {
	for _, how := range []string{"Allreduce", "Contribute"} {
		for _, members := range []string{"2", "16"} {
			b.Run(how+"/"+members, func(b *testing.B) {
				for b.Loop() {
					result := jobtest.Run(b, jobtest.Job{Program: "sums", Args: []string{"+p2", how, members}})
					result.OK(b)
					ratio, err := strconv.ParseFloat(strings.TrimSpace(result.Stdout), 64)
					if err != nil {
						b.Fatal(err)
					}
					b.ReportMetric(ratio, "x-Sum")
				}
			})
		}
	}
}
