package report

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
)

//go:embed page
var assets embed.FS

func asset(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		data, err := assets.ReadFile("page/" + name)
		if err != nil {
			panic(err) // it is embedded
		}
		// A checkout may have other line ends, and a browser hashes only these.
		text.WriteString(strings.ReplaceAll(string(data), "\r\n", "\n"))
	}
	return text.String()
}

// Page returns the HTML. The program's text goes in as JSON, in which < is
// escaped, and the scripts show it only as text. Beyond that, the page's policy
// lets no other script run and nothing load.
func (r *Run) Page() ([]byte, error) {
	summary, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	var timeline bytes.Buffer
	packer := gzip.NewWriter(&timeline)
	_, _ = packer.Write(r.appendTimeline(nil)) // a Buffer has no errors
	_ = packer.Close()
	style, script := asset("style.css"), asset("util.js", "data.js", "timeline.js", "utilisation.js", "panels.js", "main.js")
	return []byte(strings.NewReplacer(
		"{{policy}}", fmt.Sprintf("default-src 'none'; style-src %s; script-src %s", hash(style), hash(script)),
		"{{title}}", html.EscapeString(r.Program),
		"{{style}}", style,
		"{{script}}", script,
		"{{summary}}", string(summary),
		"{{timeline}}", base64.StdEncoding.EncodeToString(timeline.Bytes()),
	).Replace(asset("page.html"))), nil
}

func hash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// PagePath returns where the page of a trace goes unless the user says.
func PagePath(tracePath string) string {
	if ext := filepath.Ext(tracePath); !strings.EqualFold(ext, ".html") {
		tracePath = strings.TrimSuffix(tracePath, ext)
	}
	return tracePath + ".html"
}

// Write reads a trace file and writes its page.
func Write(tracePath, pagePath string) (*Run, error) {
	in, err := os.Open(tracePath)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	source, _ := in.Stat()
	if target, err := os.Stat(pagePath); err == nil && os.SameFile(source, target) {
		return nil, fmt.Errorf("the page %s would replace the trace", pagePath)
	}
	run, err := Read(in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", tracePath, err)
	}
	page, err := run.Page()
	if err != nil {
		return nil, err
	}
	return run, os.WriteFile(pagePath, page, 0o666)
}
