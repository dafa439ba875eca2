package chare_test

// These are known faults of the runtime, which scripts steer around. Each has one
// use, in the generator. Set it to false and the churn tests look for the fault; once
// that is mended, remove it.
const (
	// The channel that a receiver makes in Arrived starts ready, even if a put that
	// landed before the move is still unread, so the next put overwrites it. Where
	// cells move, the sender therefore waits for a message that each value was read.
	faultDirectLosesPutOnMove = true

	// A chare that waits for its regions to close before it moves runs nothing, and
	// cannot leave while the init of a newly inserted bound element waits. If that
	// init calls the chare, both wait for ever. So where cells have regions, such an
	// init calls the recorder instead. Regions close at once in the simulator, so
	// this shows only on real PEs and processes.
	faultInsertBesideLeavingChareDeadlocks = true

	// A group member that vanishes at one restart and returns at the next numbers its
	// channel values from the start again, so they collide with its earlier ones.
	// So it writes none after it has returned.
	faultRegrownMemberLosesChannelValues = true

	// After a restart, making a group in the Arrived method of a node group deadlocks
	// the job. So that method makes an array.
	faultNewGroupInArrivedDeadlocks = true
)
