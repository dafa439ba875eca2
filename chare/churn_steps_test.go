package chare_test

import "slices"

// This file draws a step: which cells come and go, and what each does.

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
	var t churnTask
	switch {
	case g.uses(churnDirectPuts) && key < g.script.Permanent && g.besideCheckpoint():
		t = g.newTask(churnDirectPuts) // one to be saved unread, and one that must wait for it
	case g.uses(churnAnnexes) && key < g.script.Permanent && g.puts[key] > 0 && g.oneIn(2):
		t = g.newTask(churnAnnexes) // an open channel seals a site as it leaves
	case len(g.taskKinds) > 0 && g.chance(g.taskChance):
		t = g.newTask(g.taskKinds[g.IntN(len(g.taskKinds))])
	default:
		return churnTask{}
	}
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
	g.expectValues()
	g.expectGroupValues()
}
