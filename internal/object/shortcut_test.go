package object

import "testing"

func TestAShortcutIsOfOneChare(t *testing.T) {
	var all shortcuts
	if all.of(Ref{}).leadsTo(Ref{}) {
		t.Error("the zero Ref has a shortcut, so a send to it would not be refused")
	}
	r := Ref{makeID(classArray, 0, 1), 5}
	all.put(r, 7)
	for _, rival := range []Ref{{r.ID, r.Key + uint64(len(all))}, {r.ID + ID(len(all)), r.Key}} {
		if all.drop(rival); all.of(rival) != all.of(r) || all.of(rival).leadsTo(rival) {
			t.Errorf("%v does not share the place of %v, or has its shortcut", rival, r)
		}
	}
	if s := all.of(r); !s.leadsTo(r) || s.to != 7 {
		t.Errorf("the shortcut is %+v", *s)
	}
	if all.drop(r); all.of(r).leadsTo(r) {
		t.Error("it is there after drop")
	}
}
