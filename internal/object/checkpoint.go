package object

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// The body leads a checkpoint, and a restart, in steps. It sends each step to every PE and waits for
// their answers, which are merged on the way up the spanning tree.
//
// Files are written beside the PEs, so no method may run meanwhile. A standstill alone does not
// promise that: a timer may fire just after it. So the body asks twice, with a standstill between.
// If no PE had a timer or a waiting method the first time, and none has run a method since, nothing
// is left that could start one.

// The labels of kindCheckpoint.
const (
	stepCensus uint16 = iota
	stepWrite
	stepThaw
	stepSurvey
	stepLoad
	stepWakeNodeGroups
	stepWake
	steps

	stepAnswer
	stepWanted // a part has something for this PE
	stepAway   // a chare is not at this PE, its home
)

// stepRequest is what the body sends with a step.
type stepRequest struct {
	Dir      string
	Manifest checkpoint.Manifest // only its ID, until it is committed
	Run      savedRun
	Cursors  map[ID]uint64
}

// stepReply is the answer of a subtree.
type stepReply struct {
	Obstacles []string
	Stirred   bool // a method may have run since the last census
	Run       savedRun
	Cursors   map[ID]uint64 // the oldest broadcast that some member has yet to run

	Failure  string
	Errno    syscall.Errno
	Parts    map[int]checkpoint.Part
	Contents []checkpoint.Item
}

const shownObstacles = 10

func (r *stepReply) merge(other stepReply) {
	if len(r.Obstacles) <= shownObstacles {
		r.Obstacles = append(r.Obstacles, other.Obstacles...)
	}
	r.Stirred = r.Stirred || other.Stirred
	r.Run.LastCollection = max(r.Run.LastCollection, other.Run.LastCollection)
	r.Run.LastSection = max(r.Run.LastSection, other.Run.LastSection)
	for id, cursor := range other.Cursors {
		r.need(id, cursor)
	}
	if r.Failure == "" {
		r.Failure, r.Errno = other.Failure, other.Errno
	}
	for n, part := range other.Parts {
		put(&r.Parts, n, part)
	}
	for _, item := range other.Contents {
		r.list(item)
	}
}

func (r *stepReply) need(id ID, cursor uint64) {
	if oldest, ok := r.Cursors[id]; !ok || cursor < oldest {
		put(&r.Cursors, id, cursor)
	}
}

// list adds to the list of contents.
func (r *stepReply) list(item checkpoint.Item) {
	i, ok := slices.BinarySearchFunc(r.Contents, item, func(a, b checkpoint.Item) int {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Type, b.Type))
	})
	if !ok {
		r.Contents = slices.Insert(r.Contents, i, item)
		return
	}
	r.Contents[i].Count += item.Count
	r.Contents[i].Bytes += item.Bytes
}

// writeError is a PE's failure. It keeps errors.Is true for the system's error.
type writeError struct {
	text  string
	errno syscall.Errno
}

func (e writeError) Error() string { return e.text }

func (e writeError) Unwrap() error {
	if e.errno == 0 {
		return nil
	}
	return e.errno
}

// saving is one PE's part in checkpoints.
type saving struct {
	frozen  bool // nothing may set a method going
	stirred bool
	answers int
	reply   stepReply
	loader  *loader // during a restart

	// On PE 0:
	body *Context
	root checkpoint.Value
}

// Between two censuses, saving observes the PE.

func (s *saving) Enter(c *Context)  { s.stirred = s.stirred || c != s.body }
func (s *saving) Leave(*Context)    {}
func (s *saving) Moved(*Chare, int) {}

var stepHandlers [steps]func(*PE, *stepRequest)

func init() {
	stepHandlers[stepCensus], stepHandlers[stepWrite], stepHandlers[stepThaw] = (*PE).census, (*PE).writePart, (*PE).thaw
	handlers[kindCheckpoint] = func(pe *PE, step uint16, body []byte) {
		switch step {
		case stepAnswer:
			pe.answerStep(unpack[stepReply](pe, body))
		case stepWanted:
			part, _ := open[int64](body)
			pe.saving.loader.wanted = append(pe.saving.loader.wanted, int(part))
		case stepAway:
			pe.onAway(body)
		default:
			stepHandlers[step](pe, new(unpack[stepRequest](pe, body)))
		}
	}
}

// everywhere has every PE take a step, and returns their answers.
func (c *Context) everywhere(step uint16, request stepRequest) stepReply {
	pe := c.pe
	pe.saving.body = c
	send(pe, envelope{to: everyPE, kind: kindCheckpoint, label: step}, struct{}{}, pack(pe, &request))
	c.wait("a checkpoint")
	reply := pe.saving.reply
	pe.saving.reply = stepReply{}
	return reply
}

// answerStep counts this PE's answer, or a child's.
func (pe *PE) answerStep(reply stepReply) {
	s, node := &pe.saving, pe.s.Node()
	s.reply.merge(reply)
	if s.answers++; s.answers <= len(node.AppendChildren(nil, pe.id, 0)) {
		return
	}
	if s.answers = 0; pe.id == 0 {
		pe.s.Defer((*resumption)(s.body))
		return
	}
	send(pe, envelope{to: node.Parent(pe.id, 0), kind: kindCheckpoint, label: stepAnswer}, struct{}{}, pack(pe, &s.reply))
	s.reply = stepReply{}
}

func (c *Context) standstill() {
	c.pe.s.OnStandstill((*resumption)(c))
	c.wait("quiescence")
}

// beside runs work off the PE, and then done on it. A panic in a user's marshaler ends the job.
func (pe *PE) beside(work, done func()) {
	pe.s.Hold()
	finish := func() {
		pe.s.Release()
		done()
	}
	if pe.process.job.Simulated {
		pe.s.Defer(task(func() { work(); finish() }))
		return
	}
	pe.process.workers.submit(pe, func() {
		returned := false
		defer func() {
			if returned {
				pe.s.Post(finish)
			} else if err := sched.Cause(recover()); err != nil {
				pe.s.Node().Fail(fmt.Errorf("PE %d, while writing a checkpoint: %w", pe.id, err))
			}
		}()
		work()
		returned = true
	})
}

// waitFor has the body wait while work runs off the PE.
func (c *Context) waitFor(work func()) {
	c.pe.beside(work, func() { c.wake(nil) })
	c.wait("a checkpoint")
}

// Checkpoint saves the job and root in dir.
func (c *Context) Checkpoint(dir string, root checkpoint.Value) error {
	c.mustBeBody("Checkpoint")
	err := c.pe.process.restored.unclaimed()
	if err == nil {
		c.pe.saving.root = root
		err = c.save(dir)
		c.pe.saving.root = checkpoint.Value{}
	}
	if err != nil {
		return fmt.Errorf("checkpoint in %s: %w", dir, err)
	}
	return nil
}

func (c *Context) mustBeBody(call string) {
	if pe := c.Check(); c.chare.coll.typ != nil {
		pe.s.Abortf("%s can be called only from the body", call)
	}
}

func (c *Context) save(dir string) error {
	c.standstill() // with the balancing steps that the elements have asked for
	defer c.pe.pauseBalancing()()
	census, err := c.freeze()
	if err == nil {
		err = c.writeAll(dir, census)
	}
	stop := false
	if session := c.pe.process.job.Session; err == nil && session != nil {
		c.waitFor(func() { stop = session.Checkpointed(dir) })
	}
	if stop {
		c.pe.s.Hold()
		c.wait("the launcher to end the job")
	}
	c.everywhere(stepThaw, stepRequest{})
	return err
}

// freeze, called at a standstill, returns when no method can run.
func (c *Context) freeze() (stepReply, error) {
	for ; ; c.standstill() {
		census := c.everywhere(stepCensus, stepRequest{})
		if list := census.Obstacles; len(list) > 0 {
			if slices.Sort(list); len(list) > shownObstacles {
				list = append(list[:shownObstacles], "and more")
			}
			return census, fmt.Errorf("timers, transfers and waiting methods cannot be saved:\n  %s", strings.Join(list, "\n  "))
		}
		if !census.Stirred {
			census.Run.Epoch, census.Run.Origin = c.pe.process.epoch, c.pe.origin
			return census, nil
		}
	}
}

func (pe *PE) census(*stepRequest) {
	s := &pe.saving
	reply := stepReply{Stirred: s.stirred || !s.frozen, Run: savedRun{LastCollection: pe.serial, LastSection: pe.sections.serial}}
	if s.stirred = false; !s.frozen {
		s.frozen, pe.observers = true, append(pe.observers, s)
	}
	for _, c := range pe.threads.all {
		if c != s.body && len(reply.Obstacles) <= shownObstacles {
			reply.Obstacles = append(reply.Obstacles, fmt.Sprintf("PE %d: %v waits for %s", pe.id, c, c.waitsFor))
		}
	}
	for _, c := range pe.collections {
		for _, ch := range c.live {
			if ch.Cursor < c.casts.log.End() && ch.guest() == nil {
				reply.need(c.ID, ch.Cursor)
			}
		}
	}
	for _, line := range pe.transfers.unsaved() {
		reply.Obstacles = append(reply.Obstacles, fmt.Sprintf("PE %d: %s", pe.id, line))
	}
	for cb := range pe.timers {
		target := "a Future"
		if e := pe.callbackEntry(cb); e != nil {
			target = e.Name()
		}
		reply.Obstacles = append(reply.Obstacles, fmt.Sprintf("PE %d: a timer for %s is pending", pe.id, target))
	}
	pe.answerStep(reply)
}

// callbackEntry returns nil for a future.
func (pe *PE) callbackEntry(cb Callback) *Entry { return pe.program.byHash[cb.Entry&^modeMask] }

func (pe *PE) thaw(*stepRequest) {
	pe.saving.frozen = false
	pe.observers = slices.DeleteFunc(pe.observers, func(o Observer) bool { return o == &pe.saving })
	pe.answerStep(stepReply{})
}

func (c *Context) writeAll(dir string, census stepReply) (err error) {
	m := checkpoint.Manifest{Program: checkpoint.Program(), PEs: c.pe.pes, Processes: c.pe.s.Node().Config().Nodes}
	c.waitFor(func() {
		if m.ID, err = checkpoint.Begin(dir); err == nil {
			dir, err = filepath.Abs(dir) // other processes may have another working directory
		}
	})
	if err != nil {
		return err
	}
	reply := c.everywhere(stepWrite, stepRequest{dir, m, census.Run, census.Cursors})
	if reply.Failure != "" {
		c.waitFor(func() { checkpoint.Abandon(dir, m.ID) })
		return writeError{reply.Failure, reply.Errno}
	}
	for n := range m.PEs {
		m.Parts = append(m.Parts, reply.Parts[n])
	}
	m.Contents = reply.Contents
	c.waitFor(func() { err = checkpoint.Commit(dir, &m) })
	return err
}

func (pe *PE) writePart(request *stepRequest) {
	s := saver{pe: pe}
	pe.beside(func() {
		if err := s.write(request); err != nil {
			s.reply.Failure = fmt.Sprintf("PE %d: %v", pe.id, err)
			s.reply.Errno, _ = errors.AsType[syscall.Errno](err)
		}
	}, func() { pe.answerStep(s.reply) })
}
