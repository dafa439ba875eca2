package options

import "time"

// Options of charmrun.
var (
	Processes = Int("++n", Launching, 0, 1, MaxPEs, "processes in the job").glued().Alias("++np").Alias("+n")
	Local     = Bool("++local", Launching, "run on this host only; the default without a host file or an allocation")
	Verbose   = Bool("++verbose", Launching, "say on stderr what charmrun does")
	Quiet     = Bool("++quiet", Launching, "print only errors")
	TimeLimit = Duration("++timelimit", Launching, 0, time.Millisecond, "end the job, with code 124, after this long")
	RunScript = String("++runscript", Launching, "SCRIPT", "", "start each process as SCRIPT PROGRAM ARGUMENTS")
	Env       = String("++env", Launching, "NAME[=VALUE]", "", "set a variable in every process, or forward it from here; NAME* forwards all that begin so; may be repeated")
	DryRun    = Bool("++dry-run", Launching, "print to stdout which host gets which processes, and start nothing")

	NodeList       = String("++nodelist", Hosts, "FILE", "", "the host file: a Charm++ nodelist, an MPI host file or bare names").Shown("$NODELIST, ./nodelist, ~/.nodelist")
	NodeGroup      = String("++nodegroup", Hosts, "NAME", "main", "the group of the nodelist to use")
	NumHosts       = Int("++numHosts", Hosts, 0, 1, MaxPEs, "use only the first N hosts")
	ProcessPerHost = Int("++processPerHost", Hosts, 0, 1, MaxPEs, "start N processes on every host")
	AutoProvision  = Bool("++auto-provision", Hosts, "use every CPU granted: one process per host, one PE per CPU").Alias("++autoProvision")
	RemoteShell    = String("++remote-shell", Hosts, "COMMAND", "", "what reaches a host; with ++mpiexec, the MPI launcher").Shown("$CONV_RSH, ssh")
	Batch          = Int("++batch", Hosts, 0, 0, MaxPEs, "open at most N remote shells at a time; 0 is all at once")
	MPIExec        = Bool("++mpiexec", Hosts, "start the processes with mpiexec")
	Copy           = Bool("++copy", Hosts, "send the program to each host, where there is no shared file system")

	AutoRestart = Int("++auto-restart", Recovery, 0, 0, 1<<20, "when a process or a host dies, start again from the last checkpoint, up to N times")
	ResizeFile  = String("++resize-file", Recovery, "FILE", "", "on SIGUSR2, go on from the next checkpoint with the PE count that FILE then holds")
)

// Options of the link between processes and their launcher. Programs take them
// too, because under srun or mpiexec there is no charmrun.
var (
	Timeout     = Duration("++timeout", General, time.Minute, time.Millisecond, "how long the processes may take to reach Main").Alias("+timeout")
	Interface   = String("++interface", Transport, "NAME|CIDR", "", "the network that TCP uses between hosts, such as ib0 or 10.1.0.0/16").Alias("+interface").Shown("the one that reaches the launcher")
	HostTimeout = Duration("++host-timeout", Transport, 30*time.Second, 2*time.Second, "how long a host may be unreachable before it counts as dead").Alias("+host-timeout")
)

// Commands, which charmrun carries out instead of starting a job. Each is bound
// to its code in a file of its own in charmrun/.
var (
	Stop        = Int("++stop", Commands, 0, 1, 1<<31-1, "ask the job of that charmrun to stop at its next checkpoint").Arg("PID")
	Resize      = Int("++resize", Commands, 0, 1, 1<<31-1, "ask the job of that charmrun to go on from its next checkpoint with the count given by +p").Arg("PID")
	Doctor      = Bool("++doctor", Commands, "check this host's RDMA devices and limits")
	CheckFabric = Bool("++check-fabric", Commands, "run every protocol between two hosts, time it, and print a report")
	Inspect     = String("++inspect", Commands, "DIR", "", "verify a checkpoint and list its contents")
	Report      = String("++report", Commands, "FILE", "", "turn a trace into one HTML page, beside it or under a name that follows")
)
