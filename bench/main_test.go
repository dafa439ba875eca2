package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

// envCalls makes the test binary stand in for our programs. It names the file to
// which each call adds a line: the program's folder, then its arguments.
const envCalls = "CHARMGO_TEST_BENCH_CALLS"

func TestMain(m *testing.M) {
	if calls := os.Getenv(envCalls); calls != "" {
		if err := standIn(calls); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// standIn prints fixed figures under every name. The old version's are twice today's.
func standIn(calls string) error {
	folder, args := filepath.Base(filepath.Dir(os.Args[0])), os.Args[1:]
	ns := 1000
	if i := slices.Index(args, "stencil"); i >= 0 && len(args) == i+3 { // METG, which gives a task's work
		var work int
		if _, err := fmt.Sscan(args[i+2], &work); err != nil {
			return err
		}
		ns = 10_000 + work
	}
	if folder == "old" {
		ns *= 2
	}
	for _, name := range strings.Fields("pingpong rate allreduce stencil spawn migrate overlap put am zerocopy zerocopy-heap transpose " +
		"AllreduceInto Share Allgather Alltoall ReduceScatter " + strings.ReplaceAll(defaultStyles, ",", " ")) {
		fmt.Println(name, ns, "ns/op")
	}
	f, err := os.OpenFile(calls, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = fmt.Fprintln(f, folder, strings.ReplaceAll(strings.Join(args, " "), filepath.Dir(os.Args[0]), ""))
	return err
}

// newBench returns a bench, and a function that returns its table with a | after each cell.
func newBench(t *testing.T, runs int, only string) (*bench, func() string) {
	var out strings.Builder
	b := &bench{dir: t.TempDir(), runs: runs, pass: time.Millisecond, only: regexp.MustCompile(only)}
	b.workloads = withStyles(list(defaultStyles))
	b.today = version{name: us, dir: b.binary("today")}
	b.table = tabwriter.NewWriter(&out, 0, 0, 0, ' ', tabwriter.Debug)
	return b, func() string {
		b.table.Flush()
		return regexp.MustCompile(` +\|`).ReplaceAllString(out.String(), "|")
	}
}

func TestEveryWorkloadGivesARow(t *testing.T) {
	b, table := newBench(t, 1, "process")
	if _, err := output("", "go", "build", "-ldflags=-s -w", "-o", b.today.dir+string(filepath.Separator), "./workloads", "./styles", "./transpose", "./collectives"); err != nil {
		t.Fatal(err)
	}
	if err := b.messaging(); err != nil {
		t.Fatal(err)
	}
	for _, w := range b.workloads {
		if !regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(w.row) + `\|process\|[0-9.]+ ns`).MatchString(table()) {
			t.Errorf("no figure for %s in:\n%s", w.row, table())
		}
	}
}

func TestVersionsTakeTurnsAndHaveTheirOwnColumns(t *testing.T) {
	b, table := newBench(t, 3, "")
	b.old = &version{name: "v1"}
	var order []string
	fixed := func(name string, f float64) measure {
		return func() (float64, error) {
			order = append(order, name)
			return f, nil
		}
	}
	ours := func(v version) measure { return fixed(v.name, map[string]float64{us: 300, "v1": 200}[v.name]) }
	b.heading()
	if err := b.compare("rate", "shm", "ns", ours, contender{"MPI", fixed("MPI", 900)}); err != nil {
		t.Fatal(err)
	}
	if got, want := strings.Join(order, " "), "charmgo v1 MPI v1 charmgo MPI charmgo v1 MPI"; got != want {
		t.Errorf("they ran as %s, want %s", got, want)
	}
	want := "workload|path|charmgo|v1|today / old|fastest peer / charmgo|Charm++ / charmgo|peers\nrate|shm|300 ns|200 ns|1.50|3.00||MPI 900\n"
	if got := table(); got != want {
		t.Errorf("the table is\n%swant\n%s", got, want)
	}
}

func TestMeanOfAveragesEachRunsOwnJobs(t *testing.T) {
	jobs := 0.0
	mean := meanOf(4, func(version) measure {
		return func() (float64, error) {
			jobs++
			return jobs, nil
		}
	})(version{})
	for _, want := range []float64{2.5, 6.5} {
		if got, err := mean(); got != want || err != nil {
			t.Errorf("the mean is %v, want %v: %v", got, want, err)
		}
	}
}

func TestEveryRowRunsBothVersionsAlike(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs symbolic links")
	}
	b, table := newBench(t, 1, " shm$")
	b.old = &version{name: "v1", dir: b.binary("old")}
	b.noPeers = true
	b.pass = time.Second // so that counts are above their floors; the stand-in takes no longer
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range []version{b.today, *b.old} {
		if err := os.Mkdir(v.dir, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.Symlink(self, filepath.Join(v.dir, "charmrun")); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv(envCalls, b.binary("calls"))
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	for _, part := range b.parts() {
		if err := part(); err != nil {
			t.Fatal(err)
		}
	}

	rows := strings.Split(strings.TrimSpace(table()), "\n")
	if want := len(b.workloads) + 1 + 4 + 4; len(rows) != want { // with METG, behaviour and one-sided
		t.Errorf("there are %d rows, want %d:\n%s", len(rows), want, table())
	}
	for _, row := range rows {
		// A figure in ns is the stand-in's. The others come from the clock.
		if cells := strings.Split(row, "|"); len(cells) != 5 || strings.HasSuffix(cells[2], " ns") && cells[4] != "0.50" {
			t.Errorf("the row %s does not compare the versions", row)
		}
	}

	// Today's version also calibrates, so it makes more calls.
	logged, err := os.ReadFile(b.binary("calls"))
	if err != nil {
		t.Fatal(err)
	}
	calls, old := strings.Split(string(logged), "\n"), 0
	for _, call := range calls {
		if args, ok := strings.CutPrefix(call, "old "); ok {
			old++
			if !slices.Contains(calls, "today "+args) {
				t.Errorf("only the old version ran with %s", args)
			}
		}
	}
	if old < len(rows) {
		t.Errorf("the old version ran %d times for %d rows", old, len(rows))
	}
}

func TestOldVersionIsBuiltFromItsCommit(t *testing.T) {
	for _, tool := range []string{"git", "tar"} {
		if _, err := exec.LookPath(tool); err != nil && os.Getenv("CI") == "" {
			t.Skip(err)
		}
	}
	b, table := newBench(t, 1, "^(transpose|style plain).* process")
	t.Chdir(t.TempDir())
	for _, variable := range os.Environ() { // under a git hook, these name the real repository
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	write := func(name, text string) {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("go.mod", "module example\n")
	for _, state := range []string{"first", "second"} {
		for _, program := range []string{"charmrun", "bench/workloads", "bench/onesided"} {
			write(program+"/main.go", fmt.Sprintf("package main\nfunc main() { print(%q) }", state))
		}
		write("api/api.go", fmt.Sprintf("package api\nconst State = %q\nconst Of%s = State", state, state))
		for _, args := range []string{"init", "add .", "-c user.name=test -c user.email=test@example.com commit -m " + state} {
			if _, err := output("", strings.Fields("git "+args)...); err != nil {
				t.Fatal(err)
			}
		}
	}
	// No commit has these two. Only the first can be built with the old API.
	const later = `package main; import "example/api"; func main() { print(api.%s, "\nplain 5 ns/op") }`
	write("bench/styles/main.go", fmt.Sprintf(later, "State"))
	write("bench/transpose/main.go", fmt.Sprintf(later, "Ofsecond"))

	if err := b.buildOld("absent"); err == nil {
		t.Error("a commit that is not there was built")
	}
	if err := b.buildOld("HEAD~1"); err != nil {
		t.Fatal(err)
	}
	for _, program := range []string{"charmrun", "workloads", "onesided", "styles"} {
		if out, err := output("", b.old.launch(program, "process", 2)...); !strings.HasPrefix(out, "first") {
			t.Errorf("%s printed %q: %v", program, out, err)
		}
	}

	b.noPeers = true
	if err := b.buildToday(); err != nil {
		t.Fatal(err)
	}
	if err := b.messaging(); err != nil {
		t.Fatal(err)
	}
	if got, want := table(), "style plain|process|5.0 ns|5.0 ns|1.00\n"; got != want {
		t.Errorf("the table is\n%swant\n%s", got, want)
	}
}
