//go:build browser && unix

package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

type object = map[string]any

// chromium drives one tab with the DevTools protocol, over a pipe.
type chromium struct {
	t        *testing.T
	out      *os.File
	in       *bufio.Reader
	calls    int
	session  string
	problems []string // errors, refusals by the page's policy, and requests
}

func startChromium(t *testing.T) *chromium {
	binary, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	must(t, err)
	theirIn, out, err := os.Pipe()
	must(t, err)
	in, theirOut, err := os.Pipe()
	must(t, err)
	profile, err := os.MkdirTemp("", "chromium") // its helpers may still write there as it is removed
	must(t, err)
	// The sandbox needs privileges that containers lack, and the pages are the test's own.
	cmd := exec.Command(binary, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--remote-debugging-pipe",
		"--disable-background-networking", "--disable-component-update", "--no-first-run", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+profile, "about:blank")
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirIn, theirOut}, &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	theirIn.Close()
	theirOut.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait() // it was killed
		_ = os.RemoveAll(profile)
	})
	must(t, in.SetDeadline(time.Now().Add(3*time.Minute)))

	c := &chromium{t: t, out: out, in: bufio.NewReader(in)}
	target := c.call("Target.createTarget", object{"url": "about:blank"})["targetId"]
	c.session = c.call("Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"].(string)
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		c.call(domain+".enable", nil)
	}
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type devtoolsMessage struct {
	ID            int
	Method        string
	Result, Error object
	Params        json.RawMessage
}

// await reads messages until one is wanted.
func (c *chromium) await(wanted func(devtoolsMessage) bool) devtoolsMessage {
	for {
		data, err := c.in.ReadBytes(0)
		must(c.t, err)
		var m devtoolsMessage
		must(c.t, json.Unmarshal(data[:len(data)-1], &m))
		loads := m.Method == "Network.requestWillBeSent" && !strings.Contains(string(m.Params), `"type":"Document"`)
		if loads || m.Method == "Runtime.exceptionThrown" || m.Method == "Log.entryAdded" && strings.Contains(string(m.Params), `"level":"error"`) {
			c.problems = append(c.problems, string(m.Params))
		}
		if wanted(m) {
			return m
		}
	}
}

func (c *chromium) call(method string, params object) object {
	c.t.Helper()
	c.calls++
	request := object{"id": c.calls, "method": method}
	if params != nil {
		request["params"] = params
	}
	if c.session != "" {
		request["sessionId"] = c.session
	}
	data, err := json.Marshal(request)
	must(c.t, err)
	_, err = c.out.Write(append(data, 0))
	must(c.t, err)
	reply := c.await(func(m devtoolsMessage) bool { return m.ID == c.calls })
	if reply.Error != nil {
		c.t.Fatalf("%s: %v", method, reply.Error)
	}
	return reply.Result
}

// eval returns the value of JavaScript, once the page has drawn what it had to.
func (c *chromium) eval(format string, args ...any) any {
	c.t.Helper()
	code := "new Promise((done) => requestAnimationFrame(() => setTimeout(done))).then(() => " + fmt.Sprintf(format, args...) + ")"
	reply := c.call("Runtime.evaluate", object{"expression": code, "awaitPromise": true, "returnByValue": true})
	if failure := reply["exceptionDetails"]; failure != nil {
		c.t.Fatalf("%s: %v", code, failure)
	}
	return reply["result"].(object)["value"]
}

func (c *chromium) resize(width, height int) {
	c.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

func (c *chromium) open(path string) {
	c.t.Helper()
	address := (&url.URL{Scheme: "file", Path: path}).String()
	c.call("Page.navigate", object{"url": address})
	for c.eval(`location.href == %q && document.getElementById("status")?.hidden`, address) != true {
		if len(c.problems) > 0 {
			c.t.Fatal(c.problems)
		}
	}
}

// mouse sends an event at a point of an element, given in pixels from its corner.
func (c *chromium) mouse(kind, selector string, x, y float64, more object) {
	corner := c.eval(`document.querySelector(%q).getBoundingClientRect().toJSON()`, selector).(object)
	event := object{"type": "mouse" + kind, "x": corner["x"].(float64) + x, "y": corner["y"].(float64) + y}
	maps.Copy(event, more)
	c.call("Input.dispatchMouseEvent", event)
}

func (c *chromium) drag(selector string, from, to, y float64) {
	held := object{"button": "left", "buttons": 1, "clickCount": 1}
	c.mouse("Pressed", selector, from, y, held)
	c.mouse("Moved", selector, to, y, held)
	c.mouse("Released", selector, to, y, object{"button": "left", "clickCount": 1})
}

func (c *chromium) click(selector string) { c.drag(selector, 8, 8, 8) }

// want waits until an element's text, with single spaces, contains each of texts.
func (c *chromium) want(selector string, texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		for deadline := time.Now().Add(10 * time.Second); ; {
			shown := c.eval(`(e => e.checkVisibility() ? e.innerText : "")(document.querySelector(%q))`, selector).(string)
			if shown = strings.Join(strings.Fields(shown), " "); strings.Contains(shown, text) {
				break
			} else if time.Now().After(deadline) {
				c.t.Fatalf("%s shows %q, without %q", selector, shown, text)
			}
		}
	}
}
