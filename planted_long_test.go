//go:build long

package charmgo

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// plantedFaults are in the steps that a real job takes for speed, and where features meet. If
// TestChurn misses one, the simulator no longer runs that step, or no script reaches it.
//
// One build has them all, since compiling takes far longer than finding one. FAULT is true in the run
// that tries the fault.
var plantedFaults = []struct{ name, file, right, wrong string }{
	{
		"a run goes on past a chare that must move or end",
		"internal/object/run.go", "if c.chare.flags != 0 {", "if c.chare.flags != 0 && !FAULT {",
	},
	{
		"the sum of one number goes to the wrong round",
		"internal/object/reduction/node.go", "p.To != to || p.round.N != round ||", "p.To != to || p.round.N != round && !FAULT ||",
	},
	{
		"the watcher sends part of a batch twice",
		"internal/sched/outbox.go", "w.sent = end", "w.sent = end; if FAULT { w.sent = 0 }",
	},
	{
		"a direct channel starts ready over a put that is unread",
		"internal/service/transfer/unread.go", "d.full = true", "d.full = !FAULT",
	},
	{
		"a receiver moves while a put is landing",
		"internal/service/transfer/direct.go", "if d.holder.ID == 0 {\n\t\t\tdelete(", "if d.holder.ID == 0 || FAULT {\n\t\t\tdelete(",
	},
	{
		"a checkpoint forgets an unread put",
		"internal/service/transfer/transfer.go", "p.addUnread(ch, record.Unread)", "if !FAULT { p.addUnread(ch, record.Unread) }",
	},
	{
		"an insert joins a sealed site",
		"internal/object/insert.go", "c.sites.isSealed(key)", "(!FAULT && c.sites.isSealed(key))",
	},
	{
		"a new bound array joins a sealed site",
		"internal/object/create.go", "c.sites.isSealed(key)", "(!FAULT && c.sites.isSealed(key))",
	},
	{
		"a group that shrinks forgets a member's channels",
		"internal/service/snapshot/regroup.go", "c.LoadRemains(l.r, key, []saved.Legacy{{Array: c.ID, Channels: ends}})",
		"if !FAULT { c.LoadRemains(l.r, key, []saved.Legacy{{Array: c.ID, Channels: ends}}) }",
	},
	{
		"a held message forgets its priority",
		"internal/object/held.go", "Priority: s.Priority(), Arg:", "Priority: map[bool]int64{false: s.Priority()}[FAULT], Arg:",
	},
	{
		"the watcher parts covered messages from their mark",
		"internal/sched/outbox.go", "if w.sentMark != nil {", "if w.sentMark != nil && !FAULT {",
	},
	{
		"a Finish waits for a dead element to run a broadcast",
		"internal/object/logscope.go", "all.At(i).n >= dead.Cursor", "(!FAULT && all.At(i).n >= dead.Cursor)",
	},
	{
		"urgent messages starve the runtime's own work",
		"internal/sched/fairness.go", "f.urgentRun%urgentPerTask == 0 &&", "!FAULT && f.urgentRun%urgentPerTask == 0 &&",
	},
}

const envPlanted = "CHARMGO_TEST_FAULT"

// plantedSources returns the files that the faults change or add.
func plantedSources(t *testing.T) map[string]string {
	texts := map[string]string{}
	for n, fault := range plantedFaults {
		if texts[fault.file] == "" {
			source, err := os.ReadFile(fault.file)
			if err != nil {
				t.Fatal(err)
			}
			texts[fault.file] = string(source)
		}
		if count := strings.Count(texts[fault.file], fault.right); count != 1 {
			t.Fatalf("%s has %q %d times, so plant the fault anew", fault.file, fault.right, count)
		}
		wrong := strings.ReplaceAll(fault.wrong, "FAULT", fmt.Sprintf(`(plantedFault == "%d")`, n))
		texts[fault.file] = strings.Replace(texts[fault.file], fault.right, wrong, 1)
		dir := filepath.Dir(fault.file)
		texts[filepath.Join(dir, "planted.go")] = fmt.Sprintf(`package %s; import "os"; var plantedFault = os.Getenv(%q)`, filepath.Base(dir), envPlanted)
	}
	return texts
}

// buildWithFaults returns the test binary of package chare.
func buildWithFaults(t *testing.T) string {
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name string, text []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for file, text := range plantedSources(t) {
		replace[file] = write(fmt.Sprint(len(replace), ".go"), []byte(text))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	if err != nil {
		t.Fatal(err)
	}
	binary := filepath.Join(dir, "chare.exe")
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-o", binary, "-overlay", write("overlay.json", overlay), "./chare").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

func TestChurnFindsPlantedFaults(t *testing.T) {
	binary := buildWithFaults(t)
	churn := func(fault string) ([]byte, error) {
		cmd := exec.Command(binary, "-test.run", "^TestChurn$", "-test.timeout", "10m")
		cmd.Env = append(os.Environ(), envPlanted+"="+fault)
		return cmd.CombinedOutput()
	}
	if out, err := churn("none"); err != nil {
		t.Fatalf("it fails with no fault: %v\n%s", err, out)
	}
	for n, fault := range plantedFaults {
		t.Run(fault.name, func(t *testing.T) {
			out, _ := churn(strconv.Itoa(n))
			found := regexp.MustCompile(`seed \d+ failed.*\n.*`).Find(out)
			if found == nil {
				t.Fatalf("no seed failed:\n%s", out)
			}
			t.Logf("%s", found)
		})
	}
}
