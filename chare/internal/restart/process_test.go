package restart

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){"midway": midwayMain})
	os.Exit(m.Run())
}

func midwayMain() {
	chare.Main(func(c *ctx) error {
		var lines []string
		err := midway(os.Args[1], &lines)(c)
		fmt.Print(strings.Join(lines, "\n"))
		return err
	})
}

func TestUnfinishedWorkCrossesProcessesAndTransports(t *testing.T) {
	dir := t.TempDir()
	var restart []string
	for _, transport := range jobtest.Transports() {
		for _, layout := range [][]string{{"+p4", "++ppn", "2"}, {"+p3"}} {
			args := append(append(layout, "+transport", transport, dir), restart...)
			wantJournal(t, strings.Split(jobtest.Run(t, jobtest.Job{Program: "midway", Args: args}).OK(t), "\n"))
			restart = []string{"+restart", dir}
		}
	}
}
