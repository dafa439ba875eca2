package trace

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"
)

// perfetto has the numbers, names and types of the fields in use, written out from protos/perfetto/trace
// in github.com/google/perfetto. It must share nothing with proto.go, which it checks.
var perfetto = map[string]map[uint64]string{
	"Trace": {1: "packet TracePacket"},
	"TracePacket": {
		8: "timestamp varint", 10: "trusted_packet_sequence_id varint", 11: "track_event TrackEvent", 12: "interned_data InternedData",
		13: "sequence_flags varint", 59: "trace_packet_defaults TracePacketDefaults", 60: "track_descriptor TrackDescriptor",
	},
	"TracePacketDefaults": {11: "track_event_defaults TrackEventDefaults"},
	"TrackEventDefaults":  {11: "track_uuid varint"},
	"TrackDescriptor":     {1: "uuid varint", 2: "name string", 5: "parent_uuid varint", 11: "child_ordering varint", 12: "sibling_order_rank varint"},
	"InternedData":        {1: "event_categories Name", 2: "event_names Name", 3: "debug_annotation_names Name"},
	"Name":                {1: "iid varint", 2: "name string"}, // EventCategory, EventName and DebugAnnotationName
	"TrackEvent": {
		3: "category_iids varint", 4: "debug_annotations DebugAnnotation", 9: "type varint", 10: "name_iid varint",
		11: "track_uuid varint", 23: "name string", 47: "flow_ids fixed64", 48: "terminating_flow_ids fixed64",
	},
	"DebugAnnotation": {1: "name_iid varint", 4: "int_value varint", 5: "double_value double", 6: "string_value string"},
}

// asPerfetto prints a message in protobuf's text form, and fails at a field that Perfetto would not know.
func asPerfetto(t *testing.T, message string, b []byte) string {
	varint := func() uint64 {
		v, n := binary.Uvarint(b)
		if n <= 0 {
			t.Fatalf("%s is cut short", message)
		}
		b = b[n:]
		return v
	}
	take := func(n uint64) (taken []byte) {
		taken, b = b[:n], b[n:]
		return taken
	}
	var fields []string
	for len(b) > 0 {
		key := varint()
		name, typ, _ := strings.Cut(perfetto[message][key>>3], " ")
		switch wire := key & 7; {
		case wire == 0 && typ == "varint":
			name += fmt.Sprint(":", varint())
		case wire == 1 && typ == "fixed64":
			name += fmt.Sprint(":", binary.LittleEndian.Uint64(take(8)))
		case wire == 1 && typ == "double":
			name += fmt.Sprint(":", math.Float64frombits(binary.LittleEndian.Uint64(take(8))))
		case wire == 2 && typ == "string":
			name += ":'" + string(take(varint())) + "'"
		case wire == 2 && perfetto[typ] != nil:
			name += "{" + asPerfetto(t, typ, take(varint())) + "}"
		default:
			t.Fatalf("%s has no field %d of wire type %d", message, key>>3, wire)
		}
		fields = append(fields, name)
	}
	return strings.Join(fields, " ")
}

func TestATraceHasPerfettosFieldNumbers(t *testing.T) {
	m := everyKind()
	m.Close("it broke")
	text := strings.ReplaceAll(asPerfetto(t, "Trace", m.file.Bytes()), " packet{", "\npacket{")
	for _, want := range []string{
		"trusted_packet_sequence_id:2 sequence_flags:1 trace_packet_defaults{track_event_defaults{track_uuid:2}}",
		"event_categories{iid:1 name:'method'}",
		"debug_annotation_names{iid:1 name:'chare'}",
		"sequence_flags:2 interned_data{event_names{iid:4 name:'A.F'}}",
		"track_descriptor{uuid:2 name:'PE 0' parent_uuid:1073741825 child_ordering:3 sibling_order_rank:0}",
		"timestamp:1000 track_event{type:3 category_iids:4 name_iid:3",
		"debug_annotations{name_iid:3 int_value:24} flow_ids:1000}",
		"track_event{type:1 category_iids:1 name_iid:4 debug_annotations{name_iid:1 string_value:'A[1]'} terminating_flow_ids:1000}",
		"name:'balancing step' track_uuid:1073741824",
		"debug_annotations{name_iid:7 double_value:1.25}",
		"track_event{type:2}",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %s", want)
		}
	}
	if t.Failed() {
		t.Log(text)
	}
}
