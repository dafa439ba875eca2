package codec

import (
	"reflect"
	"time"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	locationType = reflect.TypeFor[time.Location]()

	timeForm = &form{name: "time", write: writeTime, read: readTime, mend: mendTime}
	zoneForm = &form{name: "zone", write: writeZone, read: readZone, mend: mendZone}
)

// The zones of a value are numbered, so that each is described once.
const (
	zoneUTC = iota
	zoneLocal
	firstDescribedZone
)

// writeTime leaves out the monotonic reading, which means nothing in another process.
func writeTime(e *encoder, _ *Plan, v unsafe.Pointer) {
	t := *(*time.Time)(v)
	_, offset := t.Zone()
	e.arrayOf(4)
	e.signed(t.Unix())
	e.signed(int64(t.Nanosecond()))
	e.signed(int64(offset))
	e.zone(t.Location())
}

func readTime(d *decoder, _ *Plan, v unsafe.Pointer) {
	d.arrayOf(4)
	seconds, nanoseconds, offset := d.signed(), d.signed(), int(d.signed())
	loc := d.zone()
	if !d.require(loc != nil) {
		return
	}
	t := time.Unix(seconds, nanoseconds).In(loc)
	if _, here := t.Zone(); here != offset { // Local is another zone in this process
		t = t.In(time.FixedZone("", offset))
	}
	*(*time.Time)(v) = t
}

func writeZone(e *encoder, _ *Plan, v unsafe.Pointer) { e.zone(*(**time.Location)(v)) }
func readZone(d *decoder, _ *Plan, v unsafe.Pointer)  { *(**time.Location)(v) = d.zone() }

func (e *encoder) zone(loc *time.Location) {
	switch loc {
	case nil:
		e.null()
	case time.UTC:
		e.unsigned(zoneUTC)
	case time.Local:
		e.unsigned(zoneLocal)
	default:
		z, err := zones.describe(loc)
		if e.check(err); e.err == nil {
			e.describedZone(z)
		}
	}
}

func (e *encoder) describedZone(z *zone) {
	x := e.more()
	if n, ok := x.zones[z]; ok {
		e.number(firstDescribedZone + n)
		return
	}
	if x.zones == nil {
		x.zones = map[*zone]int{}
	}
	x.zones[z] = len(x.zones)
	e.arrayOf(2)
	e.text(z.name)
	if z.rules == "" {
		e.signed(int64(z.offset))
	} else {
		e.bytes(unsafe.Slice(unsafe.StringData(z.rules), len(z.rules)))
	}
}

func (d *decoder) zone() *time.Location {
	if d.isNil() {
		return nil
	}
	if isArray(d.peek()) {
		return d.describedZone()
	}
	switch n := d.number(); {
	case n == zoneUTC:
		return time.UTC
	case n == zoneLocal:
		return time.Local
	case d.require(n-firstDescribedZone < len(d.more().zones)):
		return d.more().zones[n-firstDescribedZone]
	}
	return nil
}

func (d *decoder) describedZone() *time.Location {
	d.arrayOf(2)
	z := zone{name: d.text()}
	if c := d.peek(); msgpcode.IsBin(c) || isArray(c) {
		z.rules = d.text()
	} else {
		z.offset = int(d.signed())
	}
	if d.err != nil {
		return nil
	}
	loc, err := zones.locate(z)
	d.check(err)
	d.more().zones = append(d.more().zones, loc)
	return loc
}

// mendTime drops the monotonic reading of the process that saved the time.
func mendTime(_ *Plan, v unsafe.Pointer) error {
	t := (*time.Time)(v)
	*t = t.In(t.Location())
	return nil
}

// mendZone knows a copy of time.Local by its name, which is empty until Local is first used.
func mendZone(_ *Plan, v unsafe.Pointer) error {
	loc := (**time.Location)(v)
	if *loc == nil {
		return nil
	}
	hasRules := reflect.ValueOf(*loc).Elem().FieldByName("zone").Len() > 0
	switch name := (*loc).String(); {
	case name == "UTC" && !hasRules:
		*loc = time.UTC
	case name == "Local" || name == "" && !hasRules || name == time.Local.String() && hasRules:
		*loc = time.Local
	}
	return nil
}
