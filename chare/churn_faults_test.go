package chare_test

// These are known faults of the runtime, which scripts steer around. Each has one
// use, in the generator. Set it to false and the churn tests look for the fault; once
// that is mended, remove it.
const (
	// A group member that vanishes at one restart and returns at the next numbers its
	// channel values from the start again, so they collide with its earlier ones.
	// So it writes none after it has returned.
	faultRegrownMemberLosesChannelValues = true

	// After a restart, making a group in the Arrived method of a node group deadlocks
	// the job. So that method makes an array.
	faultNewGroupInArrivedDeadlocks = true
)
