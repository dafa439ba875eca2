//go:build browser && unix

package report

import (
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page in this `folder`")

// At this width, the charts have 1000 columns after a margin.
const windowWidth, margin = 1184, 62

func TestPage(t *testing.T) {
	c := startChromium(t)
	for name, test := range map[string]func(*chromium){
		"figures": testFigures, "zoom": testZoom, "markup": testMarkup, "million": testMillion, "wide": testManyPEs, "real": testRealRun,
	} {
		t.Run(name, func(t *testing.T) {
			c.t, c.problems = t, nil
			c.resize(windowWidth, 1400)
			test(c)
			if c.eval("document.documentElement.scrollWidth > innerWidth") == true || len(c.problems) > 0 {
				t.Errorf("the page is wider than its window, or has problems: %v", c.problems)
			}
			if *screenshots != "" {
				png, err := base64.StdEncoding.DecodeString(c.call("Page.captureScreenshot", nil)["data"].(string))
				must(t, err)
				must(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o666))
			}
		})
	}
}

func (c *chromium) show(trace []byte) {
	path := filepath.Join(c.t.TempDir(), "run.trace")
	must(c.t, os.WriteFile(path, trace, 0o600))
	run, err := Write(path, PagePath(path))
	must(c.t, err)
	start := time.Now()
	c.open(PagePath(path))
	info, err := os.Stat(PagePath(path))
	must(c.t, err)
	c.t.Logf("%d events: a trace of %d bytes, and a page of %d that opens in %v", run.Events, len(trace), info.Size(), time.Since(start))
}

func (c *chromium) wantPixel(canvas string, column, y int, colour string) {
	c.t.Helper()
	got := c.eval(`"#" + document.getElementById(%q).getContext("2d").getImageData(%d, %d, 1, 1).data.slice(0, 3).reduce((s, n) => s + n.toString(16).padStart(2, 0), "")`,
		canvas, margin+column, y)
	if got != colour {
		c.t.Errorf("%s is %s at column %d and y %d, want %s", canvas, got, column, y, colour)
	}
}

func (c *chromium) wantTip(canvas string, x, y float64, text string) {
	c.t.Helper()
	c.mouse("Moved", canvas, x, y, nil)
	c.want("#tip", text)
}

const firstEntry, secondEntry, idleColour = "#3b78d8", "#e8883a", "#f1f3f6"

func testFigures(c *chromium) {
	c.show(balancedRun(plain))
	c.want("header", "demo Run time 100 ms PEs 2 Processes 2 In methods 70.0% Messages 2 Migrations 1")
	c.want("#entries", "Cell.Step 65.0% 130 ms 4 32.5 ms 50.0 ms Log.Init 5.0%", "span: solve 25.0%", "runtime 5.0%", "idle 25.0%")
	c.want("#steps", "1 greedy 60.0 ms 10.0 ms 1 1.50× 1.00× 1.10×")

	c.wantPixel("timeline", 300, 3, firstEntry)
	c.wantPixel("timeline", 450, 3, secondEntry)
	c.wantPixel("timeline", 300, 43, idleColour)
	c.wantPixel("utilisation", 100, 30, firstEntry)
	c.wantPixel("utilisation", 300, 30, idleColour)
	c.wantPixel("utilisation", 300, 90, firstEntry)

	c.wantTip("#timeline", margin+800, 50, "Cell.Step Cell[2] 30.0 ms on PE 1 at 70.0 ms")
	c.wantTip("#timeline", margin+200, 30, "solve 50.0 ms on PE 0")
	c.wantTip("#timeline", margin+650, 3, "Cell[2] moves to PE 1")
	c.wantTip("#utilisation", margin+300, 50, "50.0% in methods 50.0% idle")
	c.wantTip("#matrix", 200, 40, "PE 0 to PE 1 messages: 1 size: 2.00 KiB")
	c.wantTip("#loads", 300, 50, "PE 1 before: 33.3% in methods after: 100.0% in methods")
	c.click("#by-messages")
	c.want("[aria-pressed=true]", "Messages")

	c.click("#entries tr:nth-child(2)")
	c.wantPixel("timeline", 450, 3, secondEntry)
	c.click("#entries tr:nth-child(2)")
	c.wantPixel("timeline", 300, 3, firstEntry)
}

func testZoom(c *chromium) {
	c.show(balancedRun(plain))
	c.drag("#utilisation", margin+400, margin+600, 50)
	c.want("#range", "20.0 ms from 40.0 ms")
	c.wantPixel("timeline", 300, 3, secondEntry)
	c.drag("#timeline", margin+250, margin+750, 10)
	c.want("#range", "20.0 ms from 30.0 ms")
	c.wantPixel("timeline", 300, 3, firstEntry)
	c.call("Input.dispatchKeyEvent", object{"type": "keyDown", "key": "ArrowRight"})
	c.want("#range", "20.0 ms from 34.0 ms")
	c.click("#zoom-in")
	c.want("#range", "10.0 ms from 39.0 ms")
	const control = 2
	c.mouse("Wheel", "#timeline", margin, 10, object{"deltaX": 0, "deltaY": -100, "modifiers": control})
	c.want("#range", "5.49 ms from 39.00 ms")
	for range 30 {
		c.eval(`document.getElementById("zoom-in").click()`)
	}
	c.want("#range", "100 ns from")
	c.click("#zoom-all")
	c.want("#range", "100 ms from 0")

	c.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": "dark"}}})
	defer c.call("Emulation.setEmulatedMedia", object{"features": []object{}})
	c.eval("0")
	c.wantPixel("timeline", 300, 43, "#232a36")
	c.resize(420, 1400)
}

func testMarkup(c *chromium) {
	c.show(balancedRun(markup))
	for selector, name := range map[string]string{"h1": "demo", "#notes": "", "#legend": "Cell.Step", "#entries": "solve", "#steps": "greedy"} {
		c.want(selector, markup(name))
	}
	c.wantTip("#timeline", margin+800, 50, markup("Cell.Step")+" "+markup("Cell[2]"))
	if title := c.eval("document.title"); title != markup("demo")+" · charmgo report" || c.eval(`document.querySelector("b") != null`) == true {
		c.t.Errorf("a name has become an element; the title is %q", title)
	}
}

func testMillion(c *chromium) {
	c.show(longRun(16, 1_000_000/16))
	c.want("#facts", "Events 2,300,032")
	c.t.Log("milliseconds to draw the whole run:", c.eval(`(async () => {
		const start = performance.now();
		document.getElementById("zoom-all").click();
		await new Promise(requestAnimationFrame);
		return performance.now() - start;
	})()`))
	for range 13 {
		c.eval(`document.getElementById("zoom-in").click()`)
	}
	c.wantTip("#timeline", margin+500, 5*32+10, "A[5]")
}

func testManyPEs(c *chromium) {
	const pes = 1024
	c.show(longRun(pes, 50))
	c.eval(`document.getElementById("scroller").scrollTop = 1e6`)
	c.wantTip("#timeline", margin+300, 512, fmt.Sprint("on PE ", pes-1))
	c.wantTip("#matrix", 54, 1, "PEs 0–15 to PEs 0–15")
	c.want("#entries", "runtime 0.0%", "not recorded")
}

func testRealRun(c *chromium) {
	const module = "github.com/charmgo-hpc/charmgo/"
	charmrun, path := jobtest.Build(c.t, module+"charmrun"), filepath.Join(c.t.TempDir(), "run.trace")
	jobtest.Command(c.t, exec.Command(charmrun, "+p2", jobtest.Build(c.t, module+"examples/particles"), "-steps", "25", "-every", "10", "-cells", "8", "+trace", path)).Wait().OK(c.t)
	jobtest.Command(c.t, exec.Command(charmrun, "++report", path)).Wait().OK(c.t)
	c.open(PagePath(path))
	c.want("header", "PEs 2 Processes 2")
	c.want("#entries", "Cell.Advance", "Cell.Receive")
	c.click("#steps tr:nth-child(2)")
	c.want("#loads-title", "around step 2")
}
