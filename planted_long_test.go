//go:build long

package charmgo

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// plantedFaults are in the steps that a real job takes for speed, and where features meet. If
// TestChurn misses one, the simulator no longer runs that step, or no script reaches it.
var plantedFaults = []struct{ name, file, right, wrong string }{
	{
		"a run goes on past a chare that must move or end",
		"internal/object/run.go", "if c.chare.flags != 0 {", "if false {",
	},
	{
		"the sum of one number goes to the wrong round",
		"internal/object/reduction/node.go", "p.To != to || p.round.N != round ||", "p.To != to ||",
	},
	{
		"the watcher sends part of a batch twice",
		"internal/sched/outbox.go", "w.sent = end", "w.sent = 0",
	},
	{
		"a direct channel starts ready over a put that is unread",
		"internal/service/transfer/unread.go", "d.full = true", "d.full = false",
	},
	{
		"a receiver moves while a put is landing",
		"internal/service/transfer/direct.go", "if d.holder.ID == 0 {\n\t\t\tdelete(", "if true {\n\t\t\tdelete(",
	},
	{
		"a checkpoint forgets an unread put",
		"internal/service/transfer/transfer.go", "p.addUnread(ch, record.Unread)", "",
	},
	{
		"an insert joins a sealed site",
		"internal/object/insert.go", "c.sites.isSealed(key)", "false",
	},
	{
		"a new bound array joins a sealed site",
		"internal/object/create.go", "c.sites.isSealed(key)", "false",
	},
	{
		"a group that shrinks forgets a member's channels",
		"internal/service/snapshot/regroup.go", "c.LoadRemains(l.r, key, []saved.Legacy{{Array: c.ID, Channels: ends}})", "",
	},
	{
		"a held message forgets its priority",
		"internal/object/held.go", "Priority: s.Priority(), Arg:", "Arg:",
	},
	{
		"the watcher parts covered messages from their mark",
		"internal/sched/outbox.go", "if w.sentMark != nil {", "if false {",
	},
	{
		"a Finish waits for a dead element to run a broadcast",
		"internal/object/logscope.go", "all.At(i).n >= dead.Cursor", "false",
	},
	{
		"urgent messages starve the runtime's own work",
		"internal/sched/fairness.go", "f.urgentRun%urgentPerTask == 0 &&", "false &&",
	},
}

func TestChurnFindsPlantedFaults(t *testing.T) {
	for _, fault := range plantedFaults {
		t.Run(fault.name, func(t *testing.T) {
			source, err := os.ReadFile(fault.file)
			if n := strings.Count(string(source), fault.right); err != nil || n != 1 {
				t.Fatalf("%s has %q %d times, so plant the fault anew: %v", fault.file, fault.right, n, err)
			}
			faulty, overlay := filepath.Join(t.TempDir(), "faulty.go"), filepath.Join(t.TempDir(), "overlay.json")
			replacements, err := json.Marshal(map[string]map[string]string{"Replace": {fault.file: faulty}})
			if err != nil {
				t.Fatal(err)
			}
			for name, text := range map[string]string{faulty: strings.Replace(string(source), fault.right, fault.wrong, 1), overlay: string(replacements)} {
				if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			out, _ := exec.Command("go", "test", "-overlay", overlay, "-run", "^TestChurn$", "./chare").CombinedOutput()
			found := regexp.MustCompile(`seed \d+ failed.*\n.*`).Find(out)
			if found == nil {
				t.Fatalf("no seed failed:\n%s", out)
			}
			t.Logf("%s", found)
		})
	}
}
