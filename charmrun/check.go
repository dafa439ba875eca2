package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch"
)

var _ = command(options.CheckFabric, checkFabric)

const (
	module  = "github.com/charmgo-hpc/charmgo"
	checker = "fabriccheck" // the folder of the program
)

// checkFabric takes a checking program that is already built, if any, then its flags.
func checkFabric(opts *options.Set, args []string) (err error) {
	job := launch.Job{Options: opts, Pair: true, Args: args, Stdout: os.Stdout, Stderr: os.Stderr}
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		job.Program, job.Args = args[0], args[1:]
		if !mayBeProgram(job.Program) {
			return fmt.Errorf("++check-fabric takes a %s that is already built, and %s is none; a file of hosts follows ++nodelist", checker, job.Program)
		}
	} else if !options.DryRun.In(opts) {
		if job.Program, err = findChecker(); err != nil {
			return err
		}
		if job.Tags, err = wantedTags(job); err != nil {
			return err
		}
	}
	if code := launchJob(job, catchSignals()); code != 0 {
		return exitCode(code)
	}
	return nil
}

var tagLine = regexp.MustCompile(`build tag: (ibverbs|ofi)\b`)

// wantedTags asks the hosts what auto needs there, by a build without tags. This
// host cannot tell: a login node often has no adapter.
func wantedTags(job launch.Job) (tags []string, err error) {
	if options.Device.In(job.Options) != "auto" {
		return nil, nil
	}
	var out bytes.Buffer
	job.Args, job.Stdout = append(slices.Clip(job.Args), "-print-tag"), &out
	signals := catchSignals()
	defer signal.Stop(signals)
	if code := launchJob(job, signals); code != 0 {
		_, _ = out.WriteTo(os.Stderr) // an MPI launcher may complain there
		return nil, exitCode(code)
	}
	for _, m := range tagLine.FindAllStringSubmatch(out.String(), -1) {
		tags = append(tags, m[1])
	}
	slices.Sort(tags)
	return slices.Compact(tags), nil
}

// findChecker returns the package to build: that of the charmgo which the working
// folder's module uses, or else of the one that charmrun was built from.
func findChecker() (string, error) {
	const remedy = "run it in a module that requires charmgo, or in a checkout, or name a " + checker + " that is already built"
	if _, err := exec.LookPath("go"); err != nil {
		return "", fmt.Errorf("++check-fabric builds a program, but %w; install Go, or name a %s that is already built", err, checker)
	}
	if pkg := module + "/" + checker; buildsHere(pkg) {
		return pkg, nil
	}
	_, file, _, _ := runtime.Caller(0) // not a path under -trimpath
	if dir := filepath.Join(file, "..", "..", checker); filepath.IsAbs(dir) && exists(dir) {
		return dir, nil
	}
	info, ok := debug.ReadBuildInfo()
	if !ok || !strings.HasPrefix(info.Main.Version, "v") || strings.HasSuffix(info.Main.Version, "+dirty") {
		return "", fmt.Errorf("++check-fabric cannot find charmgo's source; %s", remedy)
	}
	download := exec.Command("go", "mod", "download", "-json", module+"@"+info.Main.Version)
	download.Dir = os.TempDir() // outside the user's module
	out, _ := download.Output() // which has the error
	var got struct{ Dir, Error string }
	if json.Unmarshal(out, &got) != nil || got.Dir == "" {
		return "", fmt.Errorf("++check-fabric cannot get charmgo's source (%s); %s", got.Error, remedy)
	}
	return filepath.Join(got.Dir, checker), nil
}

// buildsHere asks twice: first so that GOFLAGS cannot let go change the user's go.mod,
// then as a build would, which may see only vendored packages.
func buildsHere(pkg string) bool {
	return exec.Command("go", "list", "-mod=readonly", "-deps", pkg).Run() == nil && exec.Command("go", "list", pkg).Run() == nil
}

// mayBeProgram is false for a plain file that nobody may run. charmrun builds a folder or a Go file.
func mayBeProgram(path string) bool {
	info, err := os.Stat(path)
	return err != nil || info.IsDir() || info.Mode()&0o111 != 0 || slices.Contains([]string{".go", ".exe"}, filepath.Ext(path))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
