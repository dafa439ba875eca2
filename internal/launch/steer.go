package launch

import (
	"errors"
	"os"
)

// Interrupt ends the job with an exit code and a reason, and does not restart it.
func (j *Launch) Interrupt(code int, why string) { j.l.cancel(interruption{code, why}) }

// Dump has every process say what its PEs run, hold and wait for.
func (j *Launch) Dump() {
	if a := j.attempt(); a != nil {
		a.hub.Dump()
	}
}

// Signal sends sig to charmrun's own children.
func (j *Launch) Signal(sig os.Signal) {
	if a := j.attempt(); a != nil {
		for _, c := range a.started() {
			c.Signal(sig)
		}
	}
}

func (j *Launch) attempt() *attempt {
	j.l.mu.Lock()
	defer j.l.mu.Unlock()
	return j.l.current
}

// Stop ends the job at its next checkpoint. It replaces an earlier Resize.
func (j *Launch) Stop() {
	j.l.ask(nil)
	j.l.noteStop()
}

func (l *launcher) noteStop() { l.notef("stopping at the next checkpoint") }

// Resize has the job go on from its next checkpoint with pes PEs, ppn to a
// process (0: as now), on the hosts that the host file lists now, less any
// that died. It replaces an
// earlier request, unless it returns an error.
func (j *Launch) Resize(pes, ppn int) error {
	l := j.l
	l.mu.Lock()
	l.settlePPN()
	sh, gone := l.shape, l.gone
	l.mu.Unlock()
	if sh.ppn == 0 {
		return errors.New("the job has not begun")
	}
	s, err := l.findSite()
	if err != nil {
		return err
	}
	s = s.without(gone)
	if ppn > 0 {
		sh.ppn = ppn
	}
	if sh, err = sh.resized(pes); err != nil {
		return err
	}
	if _, err := place(s, sh); err != nil {
		return err
	}
	l.ask(&plan{s, sh})
	l.notef("going on with +p%d at the next checkpoint", pes)
	return nil
}

func (l *launcher) ask(next *plan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop, l.next = true, next
	if l.current != nil {
		l.current.hub.StopAtCheckpoint(true)
	}
}
