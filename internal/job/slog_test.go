package job_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"testing/slogtest"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/job"
)

// nest turns the key a.b into the key b of a group a.
func nest(into map[string]any, key string, value any) {
	name, rest, grouped := strings.Cut(key, ".")
	if !grouped {
		into[name] = value
		return
	}
	if into[name] == nil {
		into[name] = map[string]any{}
	}
	nest(into[name].(map[string]any), rest, value)
}

func TestSlogHandlerKeepsTheRules(t *testing.T) {
	var line bytes.Buffer
	slogtest.Run(t, func(*testing.T) slog.Handler {
		line.Reset()
		return job.NewSlogHandler(zerolog.New(&line))
	}, func(t *testing.T) map[string]any {
		flat, fields := map[string]any{}, map[string]any{}
		if err := json.Unmarshal(line.Bytes(), &flat); err != nil {
			t.Fatal(err)
		}
		for key, value := range flat {
			nest(fields, key, value)
		}
		fields[slog.MessageKey] = flat[zerolog.MessageFieldName]
		return fields
	})
}

func TestSlogAttributesLeaveALinesOwnFields(t *testing.T) {
	var line bytes.Buffer
	slog.New(job.NewSlogHandler(zerolog.New(&line))).With("pe", 77).Warn("text", "message", "attribute")
	for _, want := range []string{`"pe_":77`, `"message_":"attribute"`, `"message":"text"`} {
		if !strings.Contains(line.String(), want) {
			t.Errorf("%s lacks %s", &line, want)
		}
	}
}
