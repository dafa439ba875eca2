package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
)

const (
	serveArg     = "serve" // makes this program the receiver's process
	receiverName = "receiver"
	maxBytes     = 2 << 20 // gRPC drops a message of over 4 MiB, and the job would hang
)

func listen(system *actor.ActorSystem) {
	remote.NewRemote(system, remote.Configure("127.0.0.1", 0)).Start()
}

// startReceiver starts a process with a receiver, which lasts as long as this one.
func startReceiver(system *actor.ActorSystem) (*actor.PID, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, serveArg)
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	var address string
	if _, err := fmt.Fscanln(out, &address); err != nil {
		return nil, fmt.Errorf("the receiver gave no address: %w", err)
	}
	go func() { // this also keeps the pipes from being collected, and so closed
		fmt.Fprintln(os.Stderr, "actors: the receiver ended early:", cmd.Wait())
		os.Exit(1)
	}()
	listen(system)
	return actor.NewPID(address, receiverName), nil
}

// serve prints the address of a new receiver, and returns when its input ends.
func serve(system *actor.ActorSystem) error {
	listen(system)
	if _, err := system.Root.SpawnNamed(actor.PropsFromProducer(newReceiver), receiverName); err != nil {
		return err
	}
	fmt.Println(system.Address())
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}
