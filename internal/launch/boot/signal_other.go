//go:build !unix

package boot

func onStopSignal(func()) (stop func()) { return func() {} }
