package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"sync"
	"time"
)

// A zone describes a time.Location in full, so that the receiver needs no database of zones.
type zone struct {
	name   string
	offset int    // of a fixed zone, in seconds east of UTC
	rules  string // of any other, in the TZif format
}

// A zoneTable gives a process one Location for each zone: the first that it sent or received.
// Times that were == are then so after they have travelled apart.
type zoneTable struct {
	mu     sync.RWMutex
	known  map[zone]knownZone
	recent map[*time.Location]*zone // saves working out the rules for each message
}

type knownZone struct {
	zone *zone
	loc  *time.Location
}

// maxRecentZones bounds the memory of a program that loads a zone anew for each time.
const maxRecentZones = 1024

var zones = zoneTable{known: map[zone]knownZone{}, recent: map[*time.Location]*zone{}}

func (t *zoneTable) describe(loc *time.Location) (*zone, error) {
	t.mu.RLock()
	recent := t.recent[loc]
	t.mu.RUnlock()
	if recent != nil {
		return recent, nil
	}
	z, err := zoneOf(loc)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.recent) == maxRecentZones {
		clear(t.recent)
	}
	t.recent[loc] = t.add(z, loc).zone
	return t.recent[loc], nil
}

func (t *zoneTable) locate(z zone) (loc *time.Location, err error) {
	t.mu.RLock()
	known, ok := t.known[z]
	t.mu.RUnlock()
	if ok {
		return known.loc, nil
	}
	if z.rules == "" {
		loc = time.FixedZone(z.name, z.offset)
	} else if loc, err = time.LoadLocationFromTZData(z.name, []byte(z.rules)); err != nil {
		return nil, fmt.Errorf("the time zone %q: %w", z.name, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.add(z, loc).loc, nil
}

func (t *zoneTable) add(z zone, loc *time.Location) knownZone {
	known, ok := t.known[z]
	if !ok {
		known = knownZone{&z, loc}
		t.known[z] = known
	}
	return known
}

func zoneOf(loc *time.Location) (zone, error) {
	epoch := time.Unix(0, 0).In(loc)
	name, offset := epoch.Zone()
	start, end := epoch.ZoneBounds()
	if name == loc.String() && start.IsZero() && end.IsZero() && !epoch.IsDST() {
		return zone{name: name, offset: offset}, nil
	}
	rules, ok := rulesOf(loc)
	if !ok {
		return zone{}, fmt.Errorf("the rules of the time zone %q cannot be read: send the time in UTC, with the zone's name", loc)
	}
	return zone{name: loc.String(), rules: string(rules)}, nil
}

// rulesOf is the inverse of time.LoadLocationFromTZData. Package time has no call that lists a
// zone's rules, so this reads its fields, and fails if a release of Go has changed them.
func rulesOf(loc *time.Location) (tzif []byte, ok bool) {
	defer func() { ok = recover() == nil && ok }()
	fields := reflect.ValueOf(loc).Elem()
	var whens, choices, kinds, names []byte
	for _, change := range fields.FieldByName("tx").Seq2() {
		whens = binary.BigEndian.AppendUint64(whens, uint64(change.FieldByName("when").Int()))
		choices = append(choices, byte(change.FieldByName("index").Uint()))
	}
	for _, kind := range fields.FieldByName("zone").Seq2() {
		name := append([]byte(kind.FieldByName("name").String()), 0)
		if !bytes.Contains(names, name) {
			names = append(names, name...)
		}
		nameAt, summer := bytes.Index(names, name), byte(0)
		if nameAt > math.MaxUint8 {
			return nil, false
		}
		if kind.FieldByName("isDST").Bool() {
			summer = 1
		}
		kinds = binary.BigEndian.AppendUint32(kinds, uint32(kind.FieldByName("offset").Int()))
		kinds = append(kinds, summer, byte(nameAt))
	}
	if kinds == nil { // the zero Location
		kinds, names = make([]byte, kindBytes), []byte("UTC\x00")
	}
	// Version 2 starts with a block for readers of version 1, which may be a placeholder.
	tzif = append(tzifHeader(0, 1, 1), make([]byte, kindBytes+1)...)
	header := tzifHeader(len(choices), len(kinds)/kindBytes, len(names))
	footer := "\n" + fields.FieldByName("extend").String() + "\n"
	return bytes.Join([][]byte{tzif, header, whens, choices, kinds, names, []byte(footer)}, nil), true
}

// kindBytes is the size of an offset, a summer-time flag and the place of a name.
const kindBytes = 6

func tzifHeader(changes, kinds, nameBytes int) []byte {
	const reserved, unusedCounts = 15, 3
	header := append([]byte("TZif2"), make([]byte, reserved+4*unusedCounts)...)
	for _, count := range []int{changes, kinds, nameBytes} {
		header = binary.BigEndian.AppendUint32(header, uint32(count))
	}
	return header
}
