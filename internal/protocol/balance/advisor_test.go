package balance

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// model is a job of two PEs whose objects iterate in step, on a clock of its own.
type model struct {
	load    func(object, iteration int) float64 // seconds
	perMove float64
	onFirst bool
}

const (
	modelObjects    = 64
	modelIterations = 2000
	modelLoad       = 100e-6
	modelLook       = 10 * time.Microsecond
)

// run returns the job's seconds, its steps and its moves. With a period of 0 an Advisor calls for the steps.
func (m model) run(period time.Duration) (seconds float64, steps, moves int) {
	p := &Problem{Background: make([]float64, 2), Objects: make([]Object, modelObjects)}
	for i := range p.Objects {
		if !m.onFirst {
			p.Objects[i].PE = 2 * i / modelObjects
		}
	}
	var a Advisor
	var wasOver, relieved [2]bool
	since := 0.0
	for iteration := range modelIterations {
		var busy [2]float64
		for i := range p.Objects {
			load := m.load(i, iteration)
			p.Objects[i].Load += load
			busy[p.Objects[i].PE] += load
		}
		seconds += max(busy[0], busy[1])
		window := time.Duration((seconds - since) * 1e9)
		if window < period || period == 0 && window < a.Window() {
			continue
		}
		seconds += modelLook.Seconds()
		look := Look{Window: window, Cost: modelLook, Peak: p.Peak(p.Current()), Mean: p.mean()}
		for pe, load := range p.Loads(p.Current()) {
			if wasOver[pe] {
				look.Lasting = max(look.Lasting, load)
			}
			if relieved[pe] {
				look.Relieved = max(look.Relieved, load)
			}
			wasOver[pe] = Over(load, look.Mean)
		}
		if period > 0 || a.Due(look) {
			to, made := Refine(p), 0
			if period > 0 || a.Worth(p, to) {
				made = p.busiest(to)
			}
			if made > 0 {
				wasOver, relieved = [2]bool{}, wasOver
				for i := range to {
					p.Objects[i].PE = to[i]
				}
			}
			a.Stepped(modelLook, made, true)
			a.NoteMoves(made, float64(made)*m.perMove)
			seconds, steps, moves = seconds+modelLook.Seconds()+float64(made)*m.perMove, steps+1, moves+made
		}
		for i := range p.Objects {
			p.Objects[i].Load = 0
		}
		since = seconds
	}
	return seconds, steps, moves
}

// hotSpot goes round the objects once in so many iterations.
func hotSpot(lap float64) func(int, int) float64 {
	var loads [modelIterations][modelObjects]float64
	for iteration := range loads {
		for object := range modelObjects {
			loads[iteration][object] = modelLoad * (1 + math.Cos(2*math.Pi*(float64(object)/modelObjects-float64(iteration)/lap)))
		}
	}
	return func(object, iteration int) float64 { return loads[iteration][object] }
}

func TestTheAdvisorKeepsUpWithTheBestPeriod(t *testing.T) {
	for _, lap := range []float64{100, 400, 2000} {
		load := hotSpot(lap)
		for _, perMove := range []float64{10e-6, 1e-3, 3e-3, 10e-3, 30e-3} {
			m := model{load: load, perMove: perMove}
			best := math.Inf(1)
			for period := 4 * time.Millisecond; period < time.Minute; period *= 2 {
				seconds, _, _ := m.run(period)
				best = min(best, seconds)
			}
			limit := 1.1
			if perMove > 100*modelLoad { // then a wrong guess of how long a load will last is dear
				limit = 1.25
			}
			if got, _, _ := m.run(0); got > limit*best {
				t.Errorf("a lap of %v iterations and moves of %v s take %.2f times as long as with the best period", lap, perMove, got/best)
			}
		}
	}
}

func TestTheAdvisorMendsAGrossImbalanceAtOnce(t *testing.T) {
	seconds, steps, _ := model{load: func(int, int) float64 { return modelLoad }, onFirst: true}.run(0)
	if ideal := modelIterations * modelObjects * modelLoad / 2; steps != 1 || seconds > 1.005*ideal {
		t.Errorf("%d steps, and %v s where %v is ideal", steps, seconds, ideal)
	}
}

func TestTheAdvisorDoesNotChaseNoise(t *testing.T) {
	noisy := func() model { // an object is interrupted for 2 ms in one iteration in ten
		r := rand.New(rand.NewPCG(1, 2))
		return model{perMove: 300e-6, load: func(int, int) float64 {
			if r.IntN(10*modelObjects) == 0 {
				return modelLoad + 2e-3
			}
			return modelLoad
		}}
	}
	never, _, _ := noisy().run(time.Hour)
	eager, _, _ := noisy().run(minWindow)
	if got, steps, _ := noisy().run(0); got > 1.02*never || eager < 1.1*never {
		t.Errorf("%v s with %d steps, %v s with none, and %v s with one in each window", got, steps, never, eager)
	}
}

func TestTheAdvisorBacksOffWhenNoMoveHelps(t *testing.T) {
	var a Advisor
	steps := 0
	for range 1000 {
		if a.Due(Look{Window: 10 * time.Millisecond, Peak: 0.01, Mean: 0.005, Lasting: 0.01}) {
			a.Stepped(5*time.Millisecond, 0, true)
			steps++
		}
	}
	if steps < 5 || steps > 15 {
		t.Errorf("%d steps of 5 ms in 10 s", steps)
	}
}
