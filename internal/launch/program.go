package launch

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/spawn"
)

// findProgram sets l.binary, building it if the program is a Go package.
func (l *launcher) findProgram(ctx context.Context, lay layout) (err error) {
	name := l.Program
	exe := withExe(name)
	if exe != name && canBuild(name) { // the binary may be older than the package
		l.notef("building the package %s; to run %s as it is, give that name", name, exe)
	} else {
		name = exe
	}
	info, statErr := os.Stat(name)
	onPath, pathErr := exec.LookPath(name)
	isPath := filepath.IsAbs(name) || strings.HasPrefix(name, ".")
	switch {
	case statErr == nil && (info.IsDir() || strings.HasSuffix(name, ".go")):
		if !isPath {
			name = "./" + name
		}
		return l.build(ctx, name, lay)
	case statErr == nil:
		if runtime.GOOS != "windows" && info.Mode()&0o111 == 0 {
			return fmt.Errorf("%s is not executable", name)
		}
	case pathErr == nil:
		name = onPath
	case !isPath && strings.Contains(name, "/") && strings.Contains(strings.Split(name, "/")[0], "."):
		return l.build(ctx, name, lay)
	case options.Copy.In(l.Options) || slices.ContainsFunc(lay.shares, func(h share) bool { return isDirect(h.Host) }):
		return fmt.Errorf("there is no program or Go package %s", name)
	} // otherwise it need only exist on the other hosts
	l.binary, err = filepath.Abs(name)
	return err
}

// withExe returns name.exe on Windows, if there is such a file, and otherwise name.
func withExe(name string) string {
	if info, err := os.Stat(name + ".exe"); runtime.GOOS == "windows" && err == nil && !info.IsDir() {
		return name + ".exe"
	}
	return name
}

// canBuild reports whether dir is a folder of Go files, on a host that has Go.
func canBuild(dir string) bool {
	files, _ := fs.Glob(os.DirFS(dir), "*.go") // the pattern is sound
	_, err := exec.LookPath("go")
	return len(files) > 0 && err == nil
}

func (l *launcher) build(ctx context.Context, pkg string, lay layout) (err error) {
	parent := ""
	if lay.sharesFolder() { // the other hosts must see it, and they share the working folder
		parent = l.dir
	}
	if l.buildDir, err = os.MkdirTemp(parent, ".charmrun-"); err != nil {
		return err
	}
	name := strings.TrimSuffix(filepath.Base(filepath.Join(l.dir, pkg)), ".go")
	l.binary = filepath.Join(l.buildDir, name)
	if runtime.GOOS == "windows" {
		l.binary += ".exe"
	}
	args := append([]string{"build", "-o", l.binary}, buildTags(l.Options, os.Getenv("GOFLAGS"), l.Tags...)...)
	cmd := exec.Command("go", append(args, pkg)...)
	var needs string
	for _, tag := range deviceTags(l.Options, l.Tags) {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=1")
		needs += fmt.Sprintf("; the tag %s needs a C compiler and the library's headers (%s)", tag, buildNeeds[tag])
	}
	if filepath.IsAbs(pkg) { // it may be in another module
		cmd.Dir = strings.TrimSuffix(pkg, string(filepath.Separator)+name+".go")
	}
	l.verbosef("%s", strings.Join(cmd.Args, " "))
	p, err := spawn.Start(cmd, l.stderr.Source(), l.stderr.Source())
	if err != nil {
		return fmt.Errorf("cannot build %s: %w", pkg, err)
	}
	defer context.AfterFunc(ctx, p.Kill)()
	status := p.Wait()
	p.Drain()
	if status.Code != 0 {
		return fmt.Errorf("cannot build %s: go build %v%s", pkg, status, needs)
	}
	if built, _ := os.ReadFile(l.binary); bytes.HasPrefix(built, []byte("!<arch>")) {
		return fmt.Errorf("%s is not a main package", pkg)
	}
	return nil
}

// buildNeeds has what each device's tag takes to build, by Debian's names.
var buildNeeds = map[string]string{"ibverbs": "libibverbs-dev", "ucx": "libucx-dev", "ofi": "libfabric-dev"}

// deviceTags returns more, and the tag of the device that +transport names if it has one.
func deviceTags(o *options.Set, more []string) []string {
	if tag := options.Device.In(o); buildNeeds[tag] != "" {
		return append(slices.Clip(more), tag)
	}
	return more
}

// buildTags returns the flag that builds in the devices of deviceTags. The flag
// overrides GOFLAGS, so it repeats the tags found there.
func buildTags(o *options.Set, goflags string, more ...string) []string {
	list := strings.Join(deviceTags(o, more), ",")
	if list == "" {
		return nil
	}
	for flag := range strings.FieldsSeq(goflags) {
		if tags, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "tags="); ok && tags != "" {
			list = tags + "," + list
		}
	}
	return []string{"-tags=" + list}
}

// command returns the command line of a process that sees charmrun's paths.
func (l *launcher) command() []string {
	argv := append([]string{l.binary}, l.arguments()...)
	if script := l.runScript(); script != "" {
		return append([]string{script}, argv...)
	}
	return argv
}

// runScript prefers a file in the working folder to one on PATH.
func (l *launcher) runScript() string {
	script := options.RunScript.In(l.Options)
	if _, err := os.Stat(withExe(script)); err == nil && !filepath.IsAbs(script) {
		return filepath.Join(l.dir, withExe(script))
	}
	return script
}

// arguments returns the program's own arguments and the runtime's options. These
// go last, so that the program may be a wrapper, but before a "--". Those of one host are in extra.
func (l *launcher) arguments(extra ...string) []string {
	own := []string{options.PEs.Name(), options.PPN.Name()} // the coordinator tells the counts
	var restart []string
	if l.checkpoint != "" {
		own = append(own, options.Restart.Name(), options.Resume.Name())
		restart = []string{options.Restart.Name(), l.checkpoint}
	}
	end := slices.Index(l.Args, "--")
	if end < 0 {
		end = len(l.Args)
	}
	return slices.Concat(l.Args[:end], l.Options.Args(own...), restart, extra, l.Args[end:])
}

// alwaysForwarded tune the Go runtime and the fabrics' libraries, and must agree
// across a job.
var alwaysForwarded = []string{"GOGC*", "GOMEMLIMIT*", "GODEBUG*", "GOTRACEBACK*", "GORACE*", "UCX_*", "FI_*", "PSM2_*", "PSM3_*", "HFI_*"}

// forwardedEnv returns the NAME=VALUE pairs that every process must get.
func forwardedEnv(o *options.Set) ([]string, error) {
	var env []string
	for _, spec := range slices.Concat(alwaysForwarded, options.Env.All(o)) {
		name, _, assigned := strings.Cut(spec, "=")
		prefix, wild := strings.CutSuffix(name, "*")
		value, isSet := os.LookupEnv(name)
		switch {
		case !isIdentifier(prefix) || wild && assigned:
			return nil, fmt.Errorf("++env %s: want NAME, NAME=VALUE or PREFIX*", spec)
		case assigned:
			env = append(env, spec)
		case wild:
			for _, pair := range os.Environ() {
				if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, prefix) && isIdentifier(name) {
					env = append(env, pair)
				}
			}
		case isSet:
			env = append(env, name+"="+value)
		default:
			return nil, fmt.Errorf("++env %s: no such variable is set", name)
		}
	}
	return env, nil
}

func isIdentifier(s string) bool {
	for i, r := range s {
		if r != '_' && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (i == 0 || r < '0' || r > '9') {
			return false
		}
	}
	return s != ""
}
