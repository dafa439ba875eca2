package collective

import (
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A PE whose members have contributed, where others have called a collective, finds that out from their first letter
// to it. But they may all be waiting for one from it. So an agent that has waited long reminds that PE of the round.

// remindAfter is the least that it waits first.
const remindAfter = 5 * time.Millisecond

// reminders is a PE's standing teams whose agents have lately had to wait.
type reminders struct {
	teams   []*team
	ticking bool
	timer   sched.Timer
}

// reminding is a team's part in that.
type reminding struct {
	listed bool
	seen   letterName // what it awaited at the last tick

	reminded bool
	reminder stamp // the last that has come
}

// reminder is the body of a labelReminder.
type reminder struct {
	Team  uint64
	Stamp stamp
}

// watchWait comes before the agent of a standing round waits.
func (t *team) watchWait() {
	if all := &t.s.reminders; !t.listed {
		t.listed = true
		t.seen = letterName{way: ways}
		all.teams = append(all.teams, t)
		t.s.tickReminders()
	}
}

func (s *Service) tickReminders() {
	if all := &s.reminders; !all.ticking && len(all.teams) > 0 {
		all.ticking = true
		s.s.InBackgroundWith(&all.timer, remindAfter, (*reminderTask)(s))
	}
}

type reminderTask Service

func (r *reminderTask) Run() {
	s := (*Service)(r)
	for _, t := range s.reminders.teams {
		t.listed = t.awaiting && t.awaited != t.seen
		t.seen = t.awaited
		if t.awaiting && !t.listed {
			to := message.Envelope{To: t.awaited.sender(), Kind: s.kind, Label: labelReminder}
			message.Send(s.pe.Port(), to, reminder{t.name, t.stamp})
		}
	}
	s.reminders.teams = slices.DeleteFunc(s.reminders.teams, func(t *team) bool { return !t.listed })
	s.reminders.ticking = false
	s.tickReminders()
}

func (s *Service) onReminder(m message.Message) {
	r := raw.Load[reminder](m.Body)
	if !s.mayStand(r.Team) {
		return
	}
	t := s.team(r.Team)
	if !t.reminded || r.Stamp.since(uint64(t.reminder.round())) > 0 {
		t.reminded, t.reminder = true, r.Stamp
	}
	if t.stands {
		t.checkMail()
	}
}
