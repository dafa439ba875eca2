package options

// Options of checkpoints.
var (
	Restart     = String("+restart", Checkpoints, "DIR", "", "go on from the checkpoint in DIR, on any number of PEs")
	RenamedFrom = String("+renamed-from", Checkpoints, "PATH", "", "with +restart, accept a checkpoint from when the program had this import path")
)
