package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

func output(dir string, command ...string) (string, error) {
	out, _, err := execute(dir, command)
	return out, err
}

func execute(dir string, command []string) (string, *os.ProcessState, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, out)
	}
	return string(out), cmd.ProcessState, nil
}

// nanoseconds runs a workload, and returns the figure that it prints.
func nanoseconds(command []string, workload string, numbers ...int) (float64, error) {
	command = append(slices.Clone(command), workload)
	for _, n := range numbers {
		command = append(command, strconv.Itoa(n))
	}
	out, err := output("", command...)
	if err != nil {
		return 0, err
	}
	return figure(out, workload)
}

func figure(out, name string) (float64, error) {
	m := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` +([0-9.]+) ns/op`).FindStringSubmatch(out)
	if m == nil {
		return 0, fmt.Errorf("no figure for %s in:\n%s", name, out)
	}
	return strconv.ParseFloat(m[1], 64)
}
