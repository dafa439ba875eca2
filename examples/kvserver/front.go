package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

const maxValueBytes = 1 << 20

// Front is the member of a node group that starts its process's HTTP server.
type Front struct{}

func init() {
	chare.Entry((*Front).Init)
	chare.Entry((*Front).Serve)
}

// Init has nothing to do: a server does not outlive its process, so Serve starts one in each run.
func (*Front) Init(*chare.Ctx, chare.None) {}

// Regroup lets the job restart with another number of processes.
func (*Front) Regroup(*chare.Ctx, []Front) {}

// Serve starts the server on a plain goroutine, since a Go function would hold off checkpoints.
func (*Front) Serve(c *chare.Ctx, shards chare.Array[Shard]) {
	own := 0
	if *port != 0 {
		own = *port + c.Node()
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(*host, strconv.Itoa(own)))
	if err != nil {
		c.Abort(err)
	}
	fmt.Printf("process %d serves http://%s/\n", c.Node(), listener.Addr())

	h, routes, log := handler{chare.NewClient(c), shards}, http.NewServeMux(), c.Slog()
	routes.HandleFunc("GET /{key...}", h.get)
	routes.HandleFunc("PUT /{key...}", h.put)
	routes.HandleFunc("DELETE /{key...}", h.delete)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { log.Error("the server has failed", "error", server.Serve(listener)) }()
}

type handler struct {
	client *chare.Client
	shards chare.Array[Shard]
}

func (h handler) get(w http.ResponseWriter, r *http.Request) {
	key := r.PathValue("key")
	switch got, err := chare.Ask(r.Context(), h.client, shardOf(h.shards, key), (*Shard).Get, key); {
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case !got.Found:
		http.NotFound(w, r)
	default:
		w.Header().Set("Content-Type", "application/octet-stream") // or a browser would run a page that was stored
		_, _ = w.Write(got.Value)                                  // the caller may have gone
	}
}

func (h handler) put(w http.ResponseWriter, r *http.Request) {
	value, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxValueBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("a value may have at most %d bytes", maxValueBytes), http.StatusRequestEntityTooLarge)
		return
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	key := r.PathValue("key")
	_, err = chare.Ask(r.Context(), h.client, shardOf(h.shards, key), (*Shard).Put, write{key, value})
	acknowledge(w, err)
}

func (h handler) delete(w http.ResponseWriter, r *http.Request) {
	key := r.PathValue("key")
	_, err := chare.Ask(r.Context(), h.client, shardOf(h.shards, key), (*Shard).Delete, key)
	acknowledge(w, err)
}

// acknowledge answers a write. One that the last checkpoint has held back gets chare.ErrClosed.
func acknowledge(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
