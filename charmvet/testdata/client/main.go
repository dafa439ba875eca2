package main

import (
	"context"
	"log/slog"
	"net/http"
	"sync"

	"github.com/charmgo-hpc/charmgo/chare"
)

type Shard struct {
	client *chare.Client   // want travel `its part client is a chare.Client; skip the field .*, and call chare.NewClient where it is needed$`
	ctx    context.Context `chare:"-"`
	log    *slog.Logger    `chare:"-"`
}

func (*Shard) Get(*chare.Ctx, string) int  { return 0 }
func (*Shard) Size(*chare.Ctx, string) int { return 0 }
func (*Shard) Stop(*chare.Ctx, chare.None) {}

func nothing(*chare.Ctx) error { return nil }

func (s *Shard) Blocks(c *chare.Ctx, key string) {
	s.client.Do(c.Context(), nothing)                                         // want block `^the entry Shard.Blocks blocks its whole PE in chare.Client.Do; call it in chare.Go$`
	chare.Ask(c.Context(), s.client, chare.Self[Shard](c), (*Shard).Get, key) // want block `chare.Ask; use chare.Call, or call it in chare.Go$`
	defer s.client.Close()                                                    // want block `chare.Client.Close`
	<-c.Context().Done()                                                      // want block `a receive`
}

func (s *Shard) Fine(c *chare.Ctx, key string) {
	ctx, log, client, self := c.Context(), c.Slog(), s.client, chare.Self[Shard](c)
	s.ctx, s.log = ctx, log
	chare.Go(c, func() error {
		chare.Ask(ctx, client, self, (*Shard).Get, key)
		return client.Do(ctx, nothing)
	})
	chare.Go(c, client.Close)
	go client.Do(ctx, func(c *chare.Ctx) error {
		chare.WaitQuiescence(c)
		return nil
	})
	go await(c.Context())
	go func(ctx context.Context) { await(ctx) }(c.Context())
	go c.Slog().Info(key)
	go func() { log.Info(key) }()
	context.AfterFunc(c.Context(), func() { client.Close() })
}

func await(ctx context.Context) { <-ctx.Done() }

func (*Shard) Away(c *chare.Ctx, key string) {
	go func() { await(c.Context()) }()                             // want ctx `a goroutine`
	go func() { c.Slog().Info(key) }()                             // want ctx `a goroutine`
	chare.Go(c, func() error { return c.Context().Err() })         // want ctx `chare.Go`
	context.AfterFunc(c.Context(), func() { c.Exit(1) })           // want ctx `a goroutine`
	chare.OnStop(c, chare.To(chare.Self[Shard](c), (*Shard).Stop)) // want unregistered `Shard.Stop`
}

type front struct {
	mu     sync.Mutex
	client *chare.Client
	shard  chare.Proxy[Shard]
	c      *chare.Ctx
}

func (f *front) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	chare.Ask(r.Context(), f.client, f.shard, (*Shard).Get, "")
	chare.Ask(r.Context(), f.client, f.shard, (*Shard).Size, "") // want unregistered `add chare.Callable\(\(\*Shard\).Size\)`
	f.client.Do(r.Context(), func(c *chare.Ctx) error {
		chare.Call(c, f.shard, (*Shard).Get, "").Get(c)
		return nil
	})
}

func (f *front) attach(c *chare.Ctx) error {
	f.c = c // want ctx `kept in the method's receiver \(c\), .*; call Client.Do each time that one is needed$`
	return nil
}

type direct struct{ c *chare.Ctx }

func (d *direct) ServeHTTP(http.ResponseWriter, *http.Request) { d.c.PE() }

func listen(h http.Handler) { go http.ListenAndServe("", h) }

func serve(c *chare.Ctx) error {
	client, routes := chare.NewClient(c), http.NewServeMux()
	defer client.Close()
	handle := func(http.ResponseWriter, *http.Request) { c.PE() }
	routes.HandleFunc("/a", handle)                 // want ctx `^a Ctx is used in an HTTP handler, .* or through a chare.Client$`
	routes.HandleFunc("/b", (&direct{c}).ServeHTTP) // want ctx `an HTTP handler`
	routes.Handle("/c", http.HandlerFunc(handle))   // want ctx `an HTTP handler`
	routes.Handle("/d", &direct{c})                 // want ctx `an HTTP handler`
	listen(&direct{c})                              // want ctx `an HTTP handler`
	server := &http.Server{
		Handler: &direct{c}, // want ctx `an HTTP handler`
	}
	go server.ListenAndServe()
	routes.Handle("/e", &front{client: client, c: c})
	listen(routes)

	ctx := c.Context()
	go func() { // want ctx `a goroutine`
		client.Do(ctx, func(*chare.Ctx) error { return nothing(c) }) // want ctx `Client.Do, .*; use the Ctx that Do passes to that function$`
	}()
	chare.Ask(ctx, client, chare.Proxy[Shard]{}, (*Shard).Get, "") // want block `^the body serve blocks its whole PE in chare.Ask`
	return client.Do(ctx, nothing)                                 // want block `the body serve .* chare.Client.Do`
}

var requests int

func embed(ctx context.Context) {
	client, _ := chare.Start(chare.Config{})
	defer client.Close()
	var kept *chare.Ctx
	var pes int
	client.Do(ctx, func(c *chare.Ctx) error {
		kept = c // want ctx `a variable of the function around it, .*; call Client.Do each time`
		pes = c.NumPEs()
		requests++
		return chare.Checkpoint(c, "saved", pes)
	})
	nothing(kept)
	client.Do(ctx, new(front).attach)
	client.Do(ctx, func(*chare.Ctx) error {
		return client.Close() // want block `the function of Client.Do at .* chare.Client.Close`
	})
}

func main() {
	chare.Callable((*Shard).Get)
	chare.Entry((*Shard).Blocks).Threaded()
	chare.Entry((*Shard).Fine)
	chare.Entry((*Shard).Away)
	embed(context.Background())
	chare.Main(serve)
}
