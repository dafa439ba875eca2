package snapshot

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// A loader reads one PE's share of a checkpoint.
type loader struct {
	s              *Service
	pe             *object.PE
	r              *saved.Reader
	resumeMessages func()

	dir         string
	manifest    *checkpoint.Manifest
	savedRun    saved.Run // without its roster
	rootChecked bool
	types       map[string]*object.Type // by name

	wanted      []int // the parts that have something for this PE
	chares      []*object.Chare
	regroupings map[ident.ID]*regrouping
	unread      map[string]int // channel values of members that have vanished, by their type
}

func newLoader(s *Service) *loader {
	l := &loader{
		s: s, pe: s.pe, r: &saved.Reader{Entries: s.pe.Program()}, resumeMessages: s.pe.Pause(s.kind),
		types: map[string]*object.Type{}, regroupings: map[ident.ID]*regrouping{},
	}
	l.r.CheckPartial = l.checkPartial
	for _, t := range s.pe.Program().Types() {
		l.types[t.StableName()] = t
	}
	return l
}

// scan asks pick about each record of a part, and reads those that it returns a function for.
func (l *loader) scan(n int, pick func(checkpoint.Key) (read func())) error {
	part, err := l.manifest.Open(l.dir, n)
	if err != nil {
		return err
	}
	defer part.Close()
	for record := range part.Records() {
		read := pick(record.Key)
		if read != nil || l.r.Err() != nil {
			err = part.Read(record, func(next func(checkpoint.Value) error) error {
				l.r.Next = next
				if l.r.Err() == nil {
					read()
				}
				return l.r.Err()
			})
		} else if record.Kind == saved.KindRoot && l.pe.ID() == 0 && !l.rootChecked {
			err = part.Check(record) // Restored reads it later
		}
		if err != nil || l.pe.Sched().Node().Ended() {
			return err
		}
	}
	return nil
}

// survey reads what every PE has, and tells the PEs which parts they need.
func (l *loader) survey() error {
	pe := l.pe
	err := l.scan(0, func(key checkpoint.Key) func() {
		switch {
		case key.Kind == saved.KindRun:
			return l.run
		case !l.r.Require(l.r.Succession != nil): // the run comes first
		case key.Kind == saved.KindReadonly && pe.ID()%pe.Sched().Node().Config().PPN == 0: // once in each process
			return func() { l.s.Readonlies.Load(l.r) }
		case key.Kind == saved.KindCollection:
			return func() { l.collection(ident.ID(key.Collection)) }
		}
		return nil
	})
	l.rootChecked = true
	if err == nil && l.r.Succession == nil {
		return saved.ErrMalformed
	}
	for n := pe.ID(); n < len(l.manifest.Parts) && err == nil; n += pe.NumPEs() {
		told := map[int]bool{}
		err = l.scan(n, func(key checkpoint.Key) func() {
			if owner := l.owner(n, key); owner != nobody && !told[owner] {
				told[owner] = true
				message.Send(pe.Port(), l.s.envelope(owner, labelWanted), int64(n))
			}
			return nil
		})
		if err == nil {
			err = l.checkMeanings(n)
		}
	}
	return err
}

func (s *Service) onWanted(m message.Message) {
	s.loader.wanted = append(s.loader.wanted, int(raw.Load[int64](m.Body)))
}

func (l *loader) collection(id ident.ID) {
	head := saved.ReadHead[saved.Collection](l.r)
	typ, placement := l.typ(head.Type), l.placement(&head)
	for _, cast := range head.Casts {
		if cast.Entry != "" {
			l.requireEntry(cast.Entry, typ, false)
		}
	}
	onDemand := l.demandInit(&head, typ)
	if !l.r.Require(l.wellFormed(id, &head)) {
		return
	}
	// A dense array takes memory for every index. With more indices than the checkpoint has bytes,
	// nearly all its elements were destroyed, or its shape is false.
	sparse := head.Sparse || head.Shape.Size() > uint64(l.manifest.Bytes())
	c := l.pe.LoadCollection(l.r, object.Spec{
		ID: id, Shape: head.Shape, BoundTo: head.BoundTo, Placement: placement, TypeIndex: typ.Index(), OnDemand: onDemand,
		Sparse: sparse, Balanced: head.Balanced, BalanceTag: head.BalanceTag,
	}, &head)
	if id.Class() != ident.ClassArray && l.savedSize(c) != c.Size() {
		l.regroup(c, head.FirstCast+uint64(len(head.Casts)))
	}
}

const nobody = -1

// owner returns the PE that loads a record of part n, or nobody if the survey deals with it. On as
// many PEs as before every chare stays where it was, so that a balanced load stays balanced.
func (l *loader) owner(n int, key checkpoint.Key) int {
	pe, c := l.pe, l.pe.Collection(ident.ID(key.Collection))
	switch {
	case key.Kind >= saved.KindRun && key.Kind <= saved.KindCollection:
		return nobody
	case key.Kind == saved.KindSingle:
		return n % pe.NumPEs()
	case key.Kind == saved.KindFuture || key.Kind == saved.KindTimer:
		return pe.Keeper(ident.Ref{ID: ident.ID(key.Collection)})
	case key.Kind == saved.KindSection:
		id := ident.Section{Array: ident.ID(key.Collection), Number: key.Index}
		if !l.r.Require((c != nil || id.Array == ident.Mixed) && id.Serial() <= l.savedRun.LastSection) {
			return nobody
		}
		return l.s.Sections.Root(id)
	case !l.r.Require(c != nil && l.fits(c, key.Kind, key.Index)):
		return nobody
	case key.Kind == saved.KindLedger || key.Kind == saved.KindGuests:
		return c.Root()
	case c.ID.Class() != ident.ClassArray:
		return c.Home(key.Index % c.Size())
	case l.manifest.PEs == pe.NumPEs() && (key.Kind == saved.KindElement || key.Kind == saved.KindRemains):
		return n
	}
	return c.Home(key.Index)
}

// load reads this PE's own records.
func (l *loader) load() error {
	slices.Sort(l.wanted)
	for _, n := range l.wanted {
		err := l.scan(n, func(key checkpoint.Key) func() {
			if l.owner(n, key) != l.pe.ID() {
				return nil
			}
			return func() { l.record(key.Kind, ident.Ref{ID: ident.ID(key.Collection), Key: key.Index}) }
		})
		if err != nil {
			return err
		}
	}
	l.checkMembers()
	return l.r.Err()
}

func (l *loader) record(kind uint32, of ident.Ref) {
	r, c, g := l.r, l.pe.Collection(of.ID), l.regroupings[of.ID]
	switch kind {
	case saved.KindLedger:
		head := saved.ReadHead[saved.Ledger](r)
		if g != nil {
			l.checkFormerLedger(c, &head)
		} else {
			c.LoadLedger(r, &head)
		}
	case saved.KindSection:
		l.s.Sections.Load(r, ident.Section{Array: of.ID, Number: of.Key})
	case saved.KindGuests:
		c.LoadGuests(of.Key)
	case saved.KindRemains, saved.KindRemainsAtHome:
		l.remains(c, of.Key, saved.ReadHead[[]saved.Legacy](r))
	case saved.KindMessage:
		head := saved.ReadHead[saved.Message](r)
		l.requireEntry(head.Entry, c.Type(), true)
		l.pe.LoadParked(r, of, &head)
	case saved.KindFuture:
		l.pe.LoadFuture(r, of, saved.ReadHead[saved.Future](r))
	case saved.KindTimer:
		l.pe.LoadTimer(r, of, saved.ReadHead[saved.Timer](r))
	case saved.KindSingle:
		head := saved.ReadHead[saved.Chare](r)
		typ := l.typ(head.Type)
		l.checkChare(&head, typ, false)
		r.Require(of.ID.Serial() <= l.savedRun.Epoch)
		l.keep(l.pe.LoadSingle(r, of, typ, &head))
	default:
		head := saved.ReadHead[saved.Chare](r)
		l.checkChare(&head, c.Type(), of.InArray())
		if g != nil {
			l.formerMember(g, of.Key, head)
		} else {
			l.keep(l.chare(kind, c, of, &head))
		}
	}
}

func (l *loader) remains(c *object.Collection, key uint64, all []saved.Legacy) {
	if c.ID.Class() == ident.ClassArray {
		c.LoadRemains(l.r, key, all)
		return
	}
	for _, left := range all {
		l.memberChannels(c, key, left.Channels)
	}
}

// chare reads a chare of a collection, and returns nil after an error.
func (l *loader) chare(kind uint32, c *object.Collection, ref ident.Ref, head *saved.Chare) *object.Chare {
	if kind == saved.KindDeadGuest {
		return c.LoadDeadGuest(l.r, ref.Key, head)
	}
	return c.LoadElement(l.r, ref.Key, head)
}

// away tells a chare's home where it was loaded.
type away struct {
	ident.Ref
	PE int64
}

// keep notes a chare that has been read, which is nil after an error.
func (l *loader) keep(ch *object.Chare) {
	if ch == nil {
		return
	}
	l.chares = append(l.chares, ch)
	if home := l.pe.Home(ch.Ref); home != l.pe.ID() && !ch.Gone() {
		ch.LoadedAway()
		message.Send(l.pe.Port(), l.s.envelope(home, labelAway), away{ch.Ref, int64(l.pe.ID())})
	}
}

func (s *Service) onAway(m message.Message) {
	a := raw.Load[away](m.Body)
	s.pe.RecordAway(a.Ref, int(a.PE))
}
