package boot

import (
	"os"
	"strconv"
)

// parentText is taken out of the environment like the contact.
var parentText = takeEnv(EnvParent)

// ParentVariable returns the variable, as NAME=VALUE, for a process that the caller
// starts as one of several.
func ParentVariable() string { return EnvParent + "=" + strconv.Itoa(os.Getpid()) }

// Expected reports whether a launcher seems to have started this process as part of a
// job. It may also have started a script, of which this process is one command.
func Expected() bool { return !alone && (contactText != "" || checkAlone(os.Getenv) != nil) }

// Required reports whether that is certain: charmrun itself started this process, and others.
func Required() bool { return Expected() && parentText == strconv.Itoa(os.Getppid()) }

// First reports whether this is process 0, or charmrun has given it no number.
func First() bool { return rankText == "" || rankText == "0" }
