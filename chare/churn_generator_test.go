package chare_test

import (
	"math/rand/v2"
	"slices"
)

// churnGenerator draws a script step by step, and is its sequential model.
type churnGenerator struct {
	*rand.Rand
	script churnScript
	steps  int
	pes    []int // in each run: the first, and one for each checkpoint

	moveChance, deathChance, taskChance float64
	taskKinds                           []churnKind
	stalls, checkpoints                 []int // the steps at which each comes

	now   int // the step being drawn
	run   int
	due   churnProgress
	alive []bool
	// Two inserts of one index may arrive in either order, so an index is used
	// again only if its last element was inserted before the step proven, and so
	// is known to have been born.
	bornAt []int
	proven int

	stalled, syncedInStall bool
	lastID                 int
	ballots, flatRuns      int
	groupValues            int
	writerVanished         bool
	received, puts, adds   []int   // by permanent cell
	regions                [][]int // what each one's region holds in the end
}

var churnBalancers = []string{"refine", "greedy", "comm", "distributed", "rotate", "random", "none"}

// newChurnScript draws a script of at least 12 steps for a job that runs on
// pes[0] PEs, and is saved and restarted on each of the one or two later counts.
func newChurnScript(seed uint64, steps int, pes ...int) churnScript {
	g := &churnGenerator{Rand: rand.New(rand.NewPCG(seed, 1)), steps: steps, pes: pes}
	g.drawShape()
	g.drawFeatures()
	g.steerAroundFaults()
	g.drawCheckpoints()
	for g.now = range steps {
		g.script.Steps = append(g.script.Steps, g.drawStep())
	}
	g.finish()
	return g.script
}

func (g *churnGenerator) chance(p float64) bool    { return g.Float64() < p }
func (g *churnGenerator) oneIn(n int) bool         { return g.IntN(n) == 0 }
func (g *churnGenerator) uses(kind churnKind) bool { return g.script.Uses[kind] }
func (g *churnGenerator) permanentKey() int        { return g.IntN(g.script.Permanent) }

func (g *churnGenerator) expect(kind churnKind, id int, values ...int) {
	g.script.Want.add(newChurnFact(kind, id, values...))
}

func (g *churnGenerator) maybePE(chance float64) int {
	if g.chance(chance) {
		return g.IntN(slices.Max(g.pes))
	}
	return nobody
}

func (g *churnGenerator) priority() int {
	if g.uses(churnPriorities) && g.oneIn(2) {
		return g.IntN(7) - 3
	}
	return 0
}

func (g *churnGenerator) livingKeys() (keys []int) {
	for key, living := range g.alive {
		if living {
			keys = append(keys, key)
		}
	}
	return keys
}

func (g *churnGenerator) drawShape() {
	s := &g.script
	s.Want = churnLedger{}
	s.Permanent = 1 + g.IntN(3)
	s.Keys = s.Permanent + g.IntN(8)
	s.Sparse = g.oneIn(2)
	s.Shadows = s.Keys
	if g.oneIn(2) {
		s.Shadows = s.Permanent // so a cell that dies leaves nothing at its key
	}
	s.Turns = make([]int, s.Permanent)
	g.alive = slices.Repeat([]bool{true}, s.Keys)
	g.bornAt = slices.Repeat([]int{-1}, s.Keys)
	g.received = make([]int, s.Permanent)
	g.puts = make([]int, s.Permanent)
	g.adds = make([]int, s.Permanent)
	g.regions = make([][]int, s.Permanent)
	g.deathChance = g.Float64() / 2
}

func (g *churnGenerator) drawFeatures() {
	s := &g.script
	share := 0.1 + g.Float64()/2
	for _, t := range churnTaskTypes {
		used := g.chance(share)
		s.Uses = append(s.Uses, used)
		if used && t.draw != nil {
			g.taskKinds = append(g.taskKinds, t.kind)
		}
	}
	g.taskChance = min(0.4, 8/float64(g.steps))

	// Random moves and Balanced arrays make the runtime observe every method, which
	// turns its special steps off. So about half of the scripts have neither.
	s.Moves = s.Uses[churnBalancing] || !g.oneIn(4)
	if s.Moves {
		g.moveChance = g.Float64()
		s.Migrate = []float64{0, 0, 0, 0.1, 0.2}[g.IntN(5)]
	}
	if s.Uses[churnBalancing] {
		arrays := 1 + g.IntN(3)
		s.BalancedCells = arrays&1 != 0
		s.BalancedShadows = arrays&2 != 0
		s.Balancer = churnBalancers[g.IntN(len(churnBalancers))]
		s.Periodic = g.oneIn(3)
	}
	if s.Uses[churnFlatRuns] {
		s.Twins = s.Keys + g.IntN(12)
	}
	s.Allocate = g.oneIn(2)
	s.DirectBytes = 1 + g.IntN(100)
	s.GroupWriter = g.pes[0] - 1
}

func (g *churnGenerator) steerAroundFaults() {
	s := &g.script
	s.DirectAcks = faultDirectLosesPutOnMove && s.Moves
	s.VisitorsCallHost = !(faultInsertBesideLeavingChareDeadlocks && s.usesTransfers())
	s.HelperIsGroup = g.oneIn(2) && !faultNewGroupInArrivedDeadlocks
}

func (g *churnGenerator) mayWriteInGroup() bool {
	if faultRegrownMemberLosesChannelValues && g.writerVanished {
		return false
	}
	return g.script.GroupWriter < g.pes[g.run]
}

// drawCheckpoints puts a stall of up to two steps before each checkpoint, so that
// it has held broadcasts, unfinished reductions and elements in AtSync.
func (g *churnGenerator) drawCheckpoints() {
	restarts := len(g.pes) - 1
	for i := range restarts {
		span := g.steps / restarts
		at := i*span + 3 + g.IntN(span-3)
		g.checkpoints = append(g.checkpoints, at)
		g.stalls = append(g.stalls, at-g.IntN(3))
	}
}

// nearCheckpoint reports whether an act of this step may run between the body's
// last wait for timers and a checkpoint, or be stalled until after it.
func (g *churnGenerator) nearCheckpoint() bool {
	return g.stalled || slices.Contains(g.checkpoints, g.now)
}

// beforeCheckpoint reports whether a checkpoint may follow an act of this step.
func (g *churnGenerator) beforeCheckpoint() bool {
	return len(g.checkpoints) > 0 && g.now <= slices.Max(g.checkpoints)
}

func (g *churnGenerator) newStep() churnStep {
	acts := slices.Repeat([]churnAct{churnIdle}, g.script.Keys)
	return churnStep{Due: g.due, Acts: acts, Priority: g.priority(), Ballot: nobody, GroupValue: nobody}
}

func (g *churnGenerator) drawStep() churnStep {
	step := g.newStep()
	switch {
	case slices.Contains(g.checkpoints, g.now):
		g.restart(&step)
	case !g.stalled && g.now > 0 && len(g.script.Steps[g.now-1].Tags) > 0 && g.oneIn(4):
		step.Admit = true
		g.proven = g.now - 1 // by that step's reductions
	}
	if g.uses(churnRallies) && !g.stalled && !step.Admit && g.chance(g.taskChance/3) {
		step.Rally = g.drawRally()
	}
	free := g.drawGuests(&step)
	if slices.Contains(g.stalls, g.now) && !step.Checkpoint {
		step.Stall = true
		g.stalled = true
	}
	for tag := range 3 {
		if g.oneIn(2) {
			step.Tags = append(step.Tags, tag)
		}
	}
	g.expectSums(step.Tags, g.drawActs(step.Acts, free))
	g.drawBroadcasts(&step)
	return step
}

func (g *churnGenerator) restart(step *churnStep) {
	step.Checkpoint = true
	step.Admit = true
	g.proven = g.stalls[g.run] // by quiescence, but for the children of the stalled cell
	g.stalled = false
	g.syncedInStall = false
	g.run++
	if g.script.GroupWriter >= g.pes[g.run] {
		g.writerVanished = true
	}
	if g.script.usesGroups() {
		g.expect(churnRestartHelpers, 0)
	}
}

func (g *churnGenerator) drawInsert(key int) churnInsert {
	g.alive[key] = true
	in := churnInsert{Key: key, PE: g.maybePE(0.5), Priority: g.priority()}
	in.Threaded = g.uses(churnThreadedInits) && g.oneIn(2)
	if in.Threaded {
		g.expect(churnThreadedInits, key, churnAnswer(0, key))
	}
	return in
}

// drawGuests returns the keys that it leaves free for children.
func (g *churnGenerator) drawGuests(step *churnStep) (free []int) {
	for key, living := range g.alive {
		switch {
		case living || g.bornAt[key] >= g.proven:
		case step.Admit && g.oneIn(2):
			step.Guests = append(step.Guests, churnGuest{g.drawInsert(key), g.oneIn(2)})
		default:
			free = append(free, key)
		}
	}
	return free
}

// drawActs returns the keys that contribute to the step's tagged reductions.
func (g *churnGenerator) drawActs(acts []churnAct, free []int) (contributors []int) {
	for _, key := range g.livingKeys() {
		a := &acts[key]
		a.Move = g.maybePE(g.moveChance)
		a.Token = g.newTask(churnTokens)
		g.expect(churnTokens, a.Token.ID, a.Token.To)
		a.Task = g.drawTask(key)
		if g.uses(churnBalancing) && g.oneIn(3) {
			a.Load = 1 + g.IntN(1000)
		}
		if len(free) > 0 && g.oneIn(3) {
			a.Child = g.drawInsert(free[0])
			a.ChildFirst = g.oneIn(2)
			g.bornAt[a.Child.Key] = g.now
			free = free[1:]
		}
		if key < g.script.Permanent {
			a.Receive = g.drawReceive(key)
		} else if g.chance(g.deathChance) {
			a.Die = true
			a.DieFirst = g.oneIn(2) && (a.Child.Key == nobody || a.ChildFirst)
			g.alive[key] = false
		}
		if a.ChildFirst {
			contributors = append(contributors, a.Child.Key)
		}
		if !a.DieFirst {
			contributors = append(contributors, key)
		}
	}
	return contributors
}

func (g *churnGenerator) drawReceive(key int) bool {
	if g.stalled || !g.oneIn(4) { // a waiting method cannot be saved
		return false
	}
	sender := (key + g.script.Permanent - 1) % g.script.Permanent
	g.expect(churnChannels, key, g.received[key], churnHash(sender, g.received[key]))
	g.received[key]++
	return true
}

func (g *churnGenerator) newTask(kind churnKind) churnTask {
	g.lastID++
	return churnTask{
		Kind: kind, ID: g.lastID, To: g.IntN(g.script.Keys),
		NotBefore: g.IntN(g.steps), PE: g.maybePE(0.3), Priority: g.priority(),
	}
}

func (g *churnGenerator) drawTask(key int) churnTask {
	if len(g.taskKinds) == 0 || !g.chance(g.taskChance) {
		return churnTask{}
	}
	t := g.newTask(g.taskKinds[g.IntN(len(g.taskKinds))])
	if !churnTaskTypes[t.Kind].draw(g, key, &t) {
		return churnTask{}
	}
	return t
}

func (g *churnGenerator) expectSums(tags, contributors []int) {
	for _, tag := range tags {
		var sum churnSum
		for _, key := range contributors {
			sum = sum.plus(key, g.now, tag)
		}
		g.script.Want.add(sum.fact())
		g.due.Rounds++
	}
}

// finish fills every index, so that no message is left parked.
func (g *churnGenerator) finish() {
	g.now = g.steps
	proof := g.newStep()
	proof.Tags = []int{0}
	g.expectSums(proof.Tags, g.livingKeys())

	last := g.newStep()
	last.Admit = true
	for key, living := range g.alive {
		if !living {
			last.Guests = append(last.Guests, churnGuest{churnInsert: g.drawInsert(key)})
		}
	}
	g.script.Steps = append(g.script.Steps, proof, last)
	g.expectRegions()
	g.expectGroupValues()
}
