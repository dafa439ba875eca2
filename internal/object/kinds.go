package object

import (
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// The core's kinds of message whose label is an entry.
const (
	kindSend    = message.FirstEntryKind + iota // to a chare
	kindCall                                    // to a chare, with a future for the result
	kindInsert                                  // to the home of a new element
	kindForward                                 // one of those three, sent on
	kindNewSite                                 // an insert, from the home to the PE that was asked for
	kindCreate                                  // a new collection, to every PE
	kindSubmit                                  // a broadcast, to its array's root
	kindPublish                                 // a broadcast, numbered, to every PE

	// FirstServiceEntryKind is the first entry kind that is left to services.
	FirstServiceEntryKind
)

const (
	kindControl = message.FirstControlKind + iota

	// FirstServiceControlKind is the first control kind that is left to services.
	FirstServiceControlKind
)

const (
	_ = uint(message.EndEntryKinds - FirstServiceEntryKind)
	_ = uint(message.EndControlKinds - FirstServiceControlKind)
	_ = uint(sched.FirstObjectKind - kindSend) // the scheduler's bursts are of this kind
)

// The labels of kindControl.
const (
	labelHint uint16 = iota
	labelSeen
	labelDied
	labelMove
	labelFuture
	labelFutureRequest
	labelStopTimer
	labelHaveGroup
	labelGroupEverywhere
	labelMemberMade
	labelTicket
	labelTrim
	labelPartial
	labelLeave
	labelInserted
	labelCloseEpoch
	labelEpochClosed
	labelCrewChange
	labelMuster
	labelHandOver
	labelRetirement
	labelInquest
	labelWhoLacks
	labelCulprits
	labelEndWave
	labelEndAnswer
	labelStirred
	labelWhoEnded
	labelSomeEnded
	labelForget
	labelLacked
	labelForgotten
)

// listen gives each of the core's messages its handler.
func (pe *PE) listen() {
	port, all := &pe.port, &pe.collections
	port.Open(pe.s, pe.hasGroup)
	port.Handle(kindSend, pe.onAddressed)
	port.Handle(kindCall, pe.onAddressed)
	port.Handle(kindInsert, pe.onAddressed)
	port.Handle(kindForward, pe.onForward)
	port.Handle(kindNewSite, pe.onNewSite)
	port.Handle(kindCreate, pe.onCreate)
	port.Handle(kindSubmit, pe.orSharedRoot(pe.toRoot, (*Collection).onSubmit))
	port.Handle(kindPublish, pe.toCollection((*Collection).onPublish))

	all.groupCalls = message.RollCalls{Port: port, Kind: kindControl, Label: labelHaveGroup, Done: pe.announceGroupEverywhere}
	all.epochCalls = message.RollCalls{Port: port, Kind: kindControl, Label: labelEpochClosed, Done: pe.admitGuests}
	all.endCalls = message.RollCalls{Port: port, Kind: kindControl, Label: labelEndAnswer, Done: pe.judgeEnd}
	port.Handle(kindControl, message.ByLabel([]message.Handler{
		labelHint:            pe.onHint,
		labelSeen:            pe.onSeen,
		labelDied:            pe.onDied,
		labelMove:            pe.onMove,
		labelFuture:          pe.futures.onValue,
		labelFutureRequest:   pe.futures.onRequest,
		labelStopTimer:       pe.timers.onStop,
		labelHaveGroup:       all.groupCalls.Receive,
		labelGroupEverywhere: pe.onGroupEverywhere,
		labelMemberMade:      pe.onMemberMade,
		labelTicket:          pe.onTicket,
		labelTrim:            pe.toCollection((*Collection).onTrim),
		labelPartial:         pe.orSharedRoot(pe.toCollection, (*Collection).onPartial),
		labelLeave:           pe.toRoot((*Collection).onLeave),
		labelInserted:        pe.toCollection((*Collection).onInserted),
		labelCloseEpoch:      pe.toCollection((*Collection).onCloseEpoch),
		labelEpochClosed:     all.epochCalls.Receive,
		labelCrewChange:      pe.toRoot((*Collection).onCrewChange),
		labelMuster:          pe.toCollection((*Collection).onMuster),
		labelHandOver:        pe.toCollection((*Collection).onHandOver),
		labelRetirement:      pe.toCollection((*Collection).onRetirement),
		labelInquest:         pe.onInquest,
		labelWhoLacks:        pe.toCollection((*Collection).onWhoLacks),
		labelCulprits:        pe.orSharedRoot(pe.toRoot, (*Collection).onCulprits),
		labelEndWave:         pe.toCollection((*Collection).onEndWave),
		labelEndAnswer:       all.endCalls.Receive,
		labelStirred:         pe.toCollection((*Collection).onStirred),
		labelWhoEnded:        pe.toCollection((*Collection).onWhoEnded),
		labelSomeEnded:       pe.orSharedRoot(pe.toRoot, (*Collection).onSomeEnded),
		labelForget:          pe.toCollection((*Collection).onForget),
		labelLacked:          pe.onLacked,
		labelForgotten:       pe.onForgotten,
	}))
}

// control returns the envelope of one of the core's control messages.
func control(to int, label uint16) message.Envelope {
	return message.Envelope{To: to, Kind: kindControl, Label: label}
}

// Pause keeps back the messages of every kind but one, and the chares that have yet to start,
// until resume is called.
func (pe *PE) Pause(except message.Kind) (resume func()) {
	spare := pe.s.Hooks.Spare
	pe.s.Hooks.Burst, pe.s.Hooks.Spare = nil, nil
	resumePort := pe.port.Pause(except)
	return func() {
		pe.s.Hooks.Burst, pe.s.Hooks.Spare = pe.receive, spare
		resumePort()
	}
}
