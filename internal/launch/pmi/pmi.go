// Package pmi is a client of the PMI-2 wire protocol, which Slurm's srun and
// MPICH's mpiexec offer their tasks on an inherited socket.
//
// After one line of PMI-1 that asks for version 2, each request and reply is a
// six-character length and a list of "key=value;" pairs, with ";;" for ";".
package pmi

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// maxValueBytes is the protocol's limit, less the C string's final zero.
const maxValueBytes = 1023

// A Client is one task's connection. It is for one goroutine at a time.
type Client struct {
	Rank, Size int

	w     io.Writer
	r     *bufio.Reader
	jobID string
}

// Open starts the protocol. rank and jobID come from PMI_RANK and PMI_JOBID;
// only Slurm sets the second.
func Open(conn io.ReadWriter, rank, jobID string) (*Client, error) {
	c := &Client{w: conn, r: bufio.NewReader(conn)}
	if _, err := io.WriteString(conn, "cmd=init pmi_version=2 pmi_subversion=0\n"); err != nil {
		return nil, fmt.Errorf("PMI init: %w", err)
	}
	line, err := c.r.ReadSlice('\n')
	if err != nil {
		return nil, fmt.Errorf("PMI init: %w", err)
	}
	if !strings.Contains(string(line), "pmi_version=2") || !strings.Contains(string(line), "rc=0") {
		return nil, fmt.Errorf("the launcher does not offer PMI-2: it answered %q", line)
	}
	request := []string{"pmirank", rank, "threaded", "FALSE"}
	if jobID != "" {
		request = append(request, "pmijobid", jobID)
	}
	reply, err := c.call("fullinit", request...)
	if err != nil {
		return nil, err
	}
	var rankErr, sizeErr error
	c.Rank, rankErr = strconv.Atoi(reply["rank"])
	c.Size, sizeErr = strconv.Atoi(reply["size"])
	if cmp.Or(rankErr, sizeErr) != nil || c.Rank < 0 || c.Rank >= c.Size {
		return nil, fmt.Errorf("PMI gave rank %q of %q", reply["rank"], reply["size"])
	}
	if reply, err = c.call("job-getid"); err != nil {
		return nil, err
	}
	c.jobID = reply["jobid"]
	return c, nil
}

// Put stores a value that every task can Get after the next Fence.
func (c *Client) Put(key, value string) error {
	if len(value) > maxValueBytes {
		return fmt.Errorf("PMI value of %s has %d bytes; the limit is %d", key, len(value), maxValueBytes)
	}
	_, err := c.call("kvs-put", "key", key, "value", value)
	return err
}

// Fence returns when every task has called it.
func (c *Client) Fence() error {
	_, err := c.call("kvs-fence")
	return err
}

// Get returns what some task has Put.
func (c *Client) Get(key string) (string, error) {
	reply, err := c.call("kvs-get", "jobid", c.jobID, "srcid", "-1", "key", key)
	if err == nil && !strings.EqualFold(reply["found"], "true") {
		err = fmt.Errorf("PMI has no key %s", key)
	}
	return reply["value"], err
}

// Finalize tells the launcher that this task's exit is no accident.
func (c *Client) Finalize() error {
	_, err := c.call("finalize")
	return err
}

func (c *Client) call(cmd string, pairs ...string) (map[string]string, error) {
	body := "cmd=" + cmd + ";"
	for i := 0; i < len(pairs); i += 2 {
		body += pairs[i] + "=" + strings.ReplaceAll(pairs[i+1], ";", ";;") + ";"
	}
	if _, err := fmt.Fprintf(c.w, "%-6d%s", len(body), body); err != nil {
		return nil, fmt.Errorf("PMI %s: %w", cmd, err)
	}
	reply, err := readReply(c.r)
	switch {
	case err != nil:
		return nil, fmt.Errorf("PMI %s: %w", cmd, err)
	case reply["cmd"] != cmd+"-response":
		return nil, fmt.Errorf("PMI %s: the launcher answered %q", cmd, reply["cmd"])
	case cmp.Or(reply["rc"], "0") != "0":
		return nil, fmt.Errorf("PMI %s: error %s %s", cmd, reply["rc"], reply["errmsg"])
	}
	return reply, nil
}

func readReply(r io.Reader) (map[string]string, error) {
	var head [6]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	n, err := strconv.Atoi(strings.TrimSpace(string(head[:]))) // launchers pad on either side
	if err != nil || n < 0 {
		return nil, fmt.Errorf("bad length %q", head)
	}
	body := make([]byte, n) // six digits at most
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, err
	}
	reply := map[string]string{}
	for pair := range strings.SplitSeq(strings.ReplaceAll(string(body), ";;", "\x00"), ";") {
		key, value, _ := strings.Cut(pair, "=")
		reply[key] = strings.ReplaceAll(value, "\x00", ";")
	}
	return reply, nil
}
