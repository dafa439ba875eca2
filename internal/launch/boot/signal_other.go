//go:build !unix

package boot

import "os"

func notifyOfStop(chan<- os.Signal) {}
