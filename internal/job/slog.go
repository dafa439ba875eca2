package job

import (
	"context"
	"log/slog"
	"slices"

	"github.com/rs/zerolog"
)

// NewSlogHandler returns the handler that writes to log.
func NewSlogHandler(log zerolog.Logger) slog.Handler {
	return grouped{Handler: zerolog.NewSlogHandler(log)}
}

// grouped keeps the open group from zerolog's handler, which would also put the attributes from
// before WithGroup in it.
type grouped struct {
	slog.Handler
	group string // the names, joined by dots
}

func (g grouped) WithGroup(name string) slog.Handler {
	if g.group != "" && name != "" {
		g.group += "."
	}
	g.group += name
	return g
}

func (g grouped) WithAttrs(attrs []slog.Attr) slog.Handler {
	g.Handler = g.Handler.WithAttrs([]slog.Attr{g.enclose(slices.Clone(attrs))})
	return g
}

func (g grouped) Handle(ctx context.Context, r slog.Record) error {
	var attrs []slog.Attr
	for a := range r.Attrs {
		attrs = append(attrs, a)
	}
	within := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	within.AddAttrs(g.enclose(attrs))
	return g.Handler.Handle(ctx, within)
}

// ownKeys are the fields of every line, which an attribute of the same name would replace.
var ownKeys = []string{"level", "message", "time", "caller", "pe", "chare"}

func (g grouped) enclose(attrs []slog.Attr) slog.Attr {
	for i, a := range attrs {
		if g.group == "" && slices.Contains(ownKeys, a.Key) {
			attrs[i].Key += "_"
		}
	}
	return slog.GroupAttrs(g.group, attrs...)
}
