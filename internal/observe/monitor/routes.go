package monitor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"strings"
	"time"
)

const (
	statusOK      = "200 OK"
	binaryData    = "application/octet-stream"
	profilePrefix = "/debug/pprof/"
	maxSeconds    = 600 // a recording is held in memory
)

func (s *Server) route(ctx context.Context, u *url.URL) reply {
	name, isProfile := strings.CutPrefix(u.Path, profilePrefix)
	switch {
	case u.Path == "/metrics":
		var page Page
		s.collect(&page)
		page.goRuntime()
		return reply{statusOK, "text/plain; version=0.0.4; charset=utf-8", []byte(page.text.String())}
	case u.Path == "/" || u.Path == profilePrefix:
		return reply{statusOK, plainText, index()}
	case isProfile && name == "profile":
		return record(ctx, cmp.Or(u.Query().Get("seconds"), "30"), pprof.StartCPUProfile, pprof.StopCPUProfile)
	case isProfile && name == "trace":
		return record(ctx, cmp.Or(u.Query().Get("seconds"), "1"), trace.Start, trace.Stop)
	case isProfile && pprof.Lookup(name) != nil:
		return snapshot(pprof.Lookup(name), u.Query())
	}
	return refuse("404 Not Found", "there is no such page; these exist:\n%s", index())
}

func index() []byte {
	text := fmt.Appendf(nil, "/metrics\n%[1]sprofile?seconds=30\n%[1]strace?seconds=1\n", profilePrefix)
	for _, p := range pprof.Profiles() {
		text = fmt.Appendf(text, "%s%s\n", profilePrefix, p.Name())
	}
	return text
}

func record(ctx context.Context, seconds string, start func(io.Writer) error, stop func()) reply {
	n, err := strconv.ParseFloat(seconds, 64)
	if ok := err == nil && n > 0 && n <= maxSeconds; !ok {
		return refuse("400 Bad Request", "seconds=%q: want more than 0, up to %d", seconds, maxSeconds)
	}
	var out bytes.Buffer
	if err := start(&out); err != nil {
		return refuse("409 Conflict", "%v", err)
	}
	select {
	case <-time.After(time.Duration(n * float64(time.Second))):
	case <-ctx.Done():
	}
	stop()
	return reply{statusOK, binaryData, out.Bytes()}
}

func snapshot(p *pprof.Profile, query url.Values) reply {
	if query.Has("seconds") {
		return refuse("400 Bad Request", "the %s profile takes no seconds; fetch two, and compare them with pprof -base", p.Name())
	}
	debug, err := strconv.ParseUint(cmp.Or(query.Get("debug"), "0"), 10, 8)
	if err != nil {
		return refuse("400 Bad Request", "debug=%q: want 0, 1 or 2", query.Get("debug"))
	}
	var out bytes.Buffer
	if err := p.WriteTo(&out, int(debug)); err != nil {
		return refuse("500 Internal Server Error", "%v", err)
	}
	if debug > 0 {
		return reply{statusOK, plainText, out.Bytes()}
	}
	return reply{statusOK, binaryData, out.Bytes()}
}
