package options

// Options of checkpoints.
var (
	Restart     = String("+restart", Checkpoints, "DIR", "", "go on from the checkpoint in DIR, on any number of PEs")
	RenamedFrom = String("+renamed-from", Checkpoints, "PATH", "", "with +restart, accept a checkpoint from when the program had this import path")
	Grace       = Duration("+grace", Checkpoints, 0, 0, "take SIGTERM as a request to stop, and end the job only this long after it; 0 ends it at once").Alias("++grace")
	SameOrder   = Bool("+same-order", Checkpoints, "with +restart, trust that a rebuilt program registers its function literals and namesakes in the order it did")
)
