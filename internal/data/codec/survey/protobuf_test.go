package survey

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// A record is a proto.Message only through the field that it embeds.
type record struct {
	*timestamppb.Timestamp
	label         string
	byValue       timestamppb.Timestamp
	empty, absent *structpb.Struct
	held          []proto.Message
}

func TestMessages(t *testing.T) {
	if err := codec.RegisterCodec(proto.Marshal, proto.Unmarshal); err != nil {
		t.Fatal(err)
	}
	register[*structpb.Value]()
	sent := &record{Timestamp: timestamppb.New(time.Unix(1, 2)), label: "kept", empty: &structpb.Struct{},
		held: []proto.Message{must(structpb.NewValue(map[string]any{"a": []any{true, nil, 2.5}})), nil}}
	sent.byValue.Nanos = 3
	for name, trip := range trips {
		got := take(t, trip, sent)
		if !proto.Equal(got.Timestamp, sent.Timestamp) || got.label != "kept" || got.byValue.Nanos != 3 ||
			got.empty == nil || got.absent != nil || !proto.Equal(got.held[0], sent.held[0]) || got.held[1] != nil {
			t.Errorf("after %s: %#v", name, got)
		}
	}
}
