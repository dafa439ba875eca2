package offload

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// task is a piece of work that is off its PE.
type task struct {
	where  func() string
	method *object.Entry // that called Go; nil for the runtime's own work
	place  int           // in running
}

// running is a PE's tasks, in no order.
type running []*task

func (r *running) add(t *task) {
	t.place = len(*r)
	*r = append(*r, t)
}

func (r *running) remove(t *task) {
	all, last := *r, len(*r)-1
	all[last].place = t.place
	all[t.place] = all[last]
	all[last] = nil
	*r = all[:last]
}

// reasons describes one task of each method, and counts the rest.
func (r *running) reasons() []sched.Reason {
	var firsts []*task
	counts := map[*object.Entry]int{}
	for _, t := range *r {
		if counts[t.method] == 0 {
			firsts = append(firsts, t)
		}
		counts[t.method]++
	}
	var reasons []sched.Reason
	for _, t := range firsts {
		reason := sched.Reason{Topic: "offloaded work", Text: "work is unfinished" + t.where()}
		if t.method != nil {
			reason.Topic = "Go in " + t.method.Name()
		}
		if more := counts[t.method] - 1; more > 0 {
			reason.Text += fmt.Sprintf(", and in %d more like it", more)
		}
		reasons = append(reasons, reason)
	}
	return reasons
}
