// Package examples_test runs every example as a user would: alone, and under
// charmrun over each transport.
package examples_test

import (
	"fmt"
	"image"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	_ "github.com/charmgo-hpc/charmgo/chare" // so that a change to the runtime voids a cached result
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// An example that checks its own answer exits with an error if it is wrong.
var examples = []struct {
	name, args string
	stdout     string // a regular expression
}{
	{"hello", "-n 3", `^hello from chare 0 on PE 0\nhello from chare 1 on PE \d\nhello from chare 2 on PE \d\n$`},
	{"primes", "-n 12", `^2\^2 - 1\n2\^3 - 1\n(2\^\d+ - 1\n){8}2\^107 - 1\n2\^127 - 1\n$`},
	{"ring", "-cells 10 -steps 50", `^total 45\.000 on \d PEs\n$`},
	{"area", "-rounds 2 -samples 50", `^round 1: area 1\.\d+\nround 2: area 1\.[456]\d+\n$`},
	{"cg", "-blocks 5", `^256 rows, \d+ nonzeros, .*\n(?s:.*)converged in \d\d iterations: residual \d\.\d+e-09`},
	{"fib", "-n 20 -grain 5", `^fib\(20\) = 6765\n$`},
	{"nqueens", "-n 8 -grain 3", `^8 queens: 92 solutions\n$`},
	{"jacobi2d", "-size 50 -rows 4 -columns 3 -steps 260", `matches the sequential solve\n$`},
	{"jacobi2d-direct", "-width 9 -blocks 3 -steps 100", `^9 blocks, \d+ steps: matches the sequential solve\n$`},
	{"histogram", "-bins 50 -updates 5000", `^atomics: \d+000 updates match the sequential count\nactive messages: \d+000 updates match the sequential count\n$`},
	{"particles", "-cells 4 -particles 40 -steps 20 -every 5", `^\d+ particles, checksum [0-9a-f]{16}\n20 steps on \d PEs`},
	{"amr", "-depth 3 -epochs 12", `[1-9]\d* splits, [1-9]\d* mergers, no dye lost\nmatches the sequential run\n$`},
	{"md", "-cells 3 -atoms 3 -steps 22 -every 8", `^729 atoms, \d+ steps, energy conserved .*\nmatches the sequential run\n$`},
	{"barneshut", "-bodies 1000 -pieces 7 -steps 2", `matches direct summation`},
	{"sort", "-n 3000 -parts 5", `^sorted 3000 numbers, at most 6\d\d in a part\nsorted 3000 words`},
	{"wordcount", "-members 7 -in TEMP/text -out TEMP/counts", `^1000 words, 8 different, in .*\nmatches the sequential count\n$`},
}

// shorter overrides some arguments under -short, which is for an emulated processor.
var shorter = map[string]string{
	"jacobi2d": "-steps 40", "jacobi2d-direct": "-steps 15", "histogram": "-updates 1000",
	"amr": "-epochs 6", "md": "-steps 5 -every 3", "barneshut": "-bodies 400 -steps 1",
}

// envBinaries names a directory of examples that are already built, for a host
// that cannot build them: go build -o DIR/ ./examples/...
const envBinaries = "CHARMGO_TEST_EXAMPLES"

var binaries = os.Getenv(envBinaries)

func TestMain(m *testing.M) {
	if binaries == "" {
		dir, err := os.MkdirTemp("", "examples")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", dir, "./...").CombinedOutput(); err != nil {
			panic(fmt.Sprintf("go build: %v\n%s", err, out))
		}
		binaries = dir
	}
	m.Run()
}

func binary(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(filepath.Join(binaries, name)) // adds .exe where needed
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// alone runs an example without a launcher.
func alone(t testing.TB, name string, args ...string) jobtest.Result {
	t.Helper()
	return jobtest.Command(t, exec.Command(binary(t, name), args...)).Wait()
}

func launched(t testing.TB, name string, args ...string) jobtest.Result {
	t.Helper()
	return jobtest.Run(t, jobtest.Job{Binary: binary(t, name), Args: args})
}

// inTempDir makes each argument that starts with TEMP/ a file of text in a new folder.
func inTempDir(t *testing.T, args []string) []string {
	for i, arg := range args {
		if name, ok := strings.CutPrefix(arg, "TEMP/"); ok {
			args[i] = filepath.Join(t.TempDir(), name)
			if err := os.WriteFile(args[i], []byte(strings.Repeat("To be, or not to be:\nthat is the café.\n", 100)), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	return args
}

func TestWordCountReadsTextAsItIsSaved(t *testing.T) {
	dir := t.TempDir()
	in, out := filepath.Join(dir, "in"), filepath.Join(dir, "out")
	count := func(text string) jobtest.Result {
		if err := os.WriteFile(in, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return alone(t, "wordcount", "+p2", "-members", "1", "-in", in, "-out", out)
	}
	count("\ufeffCafé, café!\r\n\r\nthe end").OK(t)
	count("c\x00a\x00f\x00").Fails(t, "is not text in UTF-8")
	count("caf\xe9").Fails(t, "is not text in UTF-8")
	if got, err := os.ReadFile(out); string(got) != "café\t2\nend\t1\nthe\t1\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestExamples(t *testing.T) {
	type layout struct {
		run     func(testing.TB, string, ...string) jobtest.Result
		options string
	}
	layouts := []layout{{alone, "+p1"}, {alone, "+p3"}}
	for _, transport := range jobtest.Transports() {
		for _, pes := range []string{"+p2", "+p4", "+p6 ++ppn 2"} {
			layouts = append(layouts, layout{launched, pes + " +transport " + transport})
		}
	}
	for _, e := range examples {
		if testing.Short() {
			e.args += " " + shorter[e.name]
		}
		for _, l := range layouts {
			t.Run(e.name+"/"+l.options, func(t *testing.T) {
				out := l.run(t, e.name, inTempDir(t, strings.Fields(l.options+" "+e.args))...).OK(t)
				if !regexp.MustCompile(e.stdout).MatchString(out) {
					t.Errorf("stdout does not match %#q:\n%s", e.stdout, out)
				}
			})
		}
	}
}

func TestMDRestartsOnOtherPECounts(t *testing.T) {
	dir := t.TempDir()
	args := []string{"-cells", "3", "-atoms", "3", "-every", "7", "-checkpoint", dir}
	launched(t, "md", append(args, "+p3", "+balancer", "rotate", "-steps", "12")...).OK(t)
	for i, pes := range []string{"+p2", "+p4"} {
		from := 12 * (i + 1)
		out := launched(t, "md", append(args, pes, "+restart", dir, "-steps", strconv.Itoa(from+12))...).OK(t)
		if !strings.HasPrefix(out, fmt.Sprintf("restarted at step %d\n", from)) || !strings.HasSuffix(out, "matches the sequential run\n") {
			t.Errorf("%s from step %d:\n%s", pes, from, out)
		}
	}
}

func TestJacobiWritesPNG(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plate.png")
	launched(t, "jacobi2d", "+p2", "-size", "50", "-steps", "20", "-png", path).OK(t)
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	img, err := png.Decode(file)
	if err != nil {
		t.Fatal(err)
	}
	if img.Bounds() != image.Rect(0, 0, 50, 50) || !img.(*image.RGBA).Opaque() {
		t.Errorf("the image has bounds %v, or a cell that is not painted", img.Bounds())
	}
	hot, _, _, _ := img.At(20, 22).RGBA()
	cold, _, _, _ := img.At(31, 22).RGBA()
	if hot <= cold {
		t.Errorf("the centre has red %d, and the cold ring around it %d", hot, cold)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for _, line := range []string{
		"fib -n 93", "fib -grain 0", "nqueens -n 0", "jacobi2d -rows 9999", "jacobi2d -steps 0",
		"amr -depth 40", "md -cells 2", "barneshut -theta 2", "sort -parts 0",
	} {
		words := strings.Fields(line)
		alone(t, words[0], words[1:]...).Fails(t, words[1])
	}
}

func TestEveryExampleIsListed(t *testing.T) {
	listed := []string{"kvserver"} // which does not end by itself, and has a test of its own
	for _, e := range examples {
		listed = append(listed, e.name)
	}
	sources, err := filepath.Glob("*/*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range sources {
		// Reading the files also tells go test that its cached result depends on them.
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		_, err = os.Stat(filepath.Join(filepath.Dir(path), "go.mod"))
		hasOwnTests := err == nil
		if strings.Contains(string(text), "\nfunc main() {") && !hasOwnTests && !slices.Contains(listed, filepath.Dir(path)) {
			t.Errorf("%s is not in the table of examples", filepath.Dir(path))
		}
		if !strings.HasSuffix(path, "_test.go") && strings.Contains(string(text), `charmgo/internal/`) {
			t.Errorf("%s imports an internal package, which a user cannot", path)
		}
	}
}
