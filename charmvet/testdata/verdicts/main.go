// Verdicts prints, for each line that calls try, whether the runtime lets that value travel.
package main

import (
	"bufio"
	"bytes"
	"container/list"
	"context"
	"crypto/sha3"
	"fmt"
	"hash/maphash"
	"image"
	"io"
	"log"
	"log/slog"
	"math/big"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"runtime"
	"runtime/trace"
	"strings"
	"sync"
	"sync/atomic"
	"text/template"
	"time"
	"unique"
	"unsafe"
	"weak"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/task"
)

func try[V any](v V) {
	_, _, line, _ := runtime.Caller(1)
	err := chare.Run(chare.Config{PEs: 1}, func(c *chare.Ctx) error {
		f := chare.NewFuture[V](c)
		f.Callback().Send(c, v)
		f.Get(c)
		return nil
	})
	fmt.Println(line, err == nil)
}

func zero[V any]() (v V) { return v }

func must[V any](v V, err error) V {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

type (
	tree struct {
		kids []*tree
		name string
	}
	hiddenFunc struct{ f func() }
	skipped    struct {
		f func() `json:"f" chare:"-"`
	}
	otherTag struct {
		f func() `json:"-"`
	}
	blank struct {
		_ func()
		_ [0]func()
	}
	cycle struct {
		next *cycle
		ch   chan int
	}
	box[E any] struct{ e E }
	alias      = box[func()]
	stamp      time.Time
	timer      time.Timer

	marshaler          struct{ f func() }
	marshalerOf[E any] struct{ e E }
	marshalingFunc     func()
	halfMarshaler      struct{ f func() }
	wrongMarshaler     struct{ f func() }
	overMarshaler      marshaler
	embedsMarshaler    struct{ marshaler }
	besideMarshaler    struct {
		marshaler
		g func()
	}

	coded      struct{ f func() }
	overCoded  coded
	message    interface{ Reset() }
	note       struct{ f func() }
	embedsNote struct{ note }
	besideNote struct {
		note
		g func()
	}
	sealed    interface{ seal() }
	letter    struct{ f func() }
	ownLetter struct {
		letter
		g func()
	}
	ownNote struct {
		note
		g func()
	}
)

func (marshaler) MarshalBinary() ([]byte, error)       { return nil, nil }
func (*marshaler) UnmarshalBinary([]byte) error        { return nil }
func (*marshalerOf[E]) MarshalBinary() ([]byte, error) { return nil, nil }
func (*marshalerOf[E]) UnmarshalBinary([]uint8) error  { return nil }
func (marshalingFunc) MarshalBinary() ([]byte, error)  { return nil, nil }
func (*marshalingFunc) UnmarshalBinary([]byte) error   { return nil }
func (halfMarshaler) MarshalBinary() ([]byte, error)   { return nil, nil }
func (wrongMarshaler) MarshalBinary() []byte           { return nil }
func (*wrongMarshaler) UnmarshalBinary([]byte) error   { return nil }
func (*note) Reset()                                   {}
func (*ownNote) Reset()                                {}
func (*letter) seal()                                  {}
func (*ownLetter) seal()                               {}

func init() {
	chare.RegisterCodec(func(sealed) ([]byte, error) { return nil, nil }, func([]byte, sealed) error { return nil })
	chare.RegisterCodec(func(*coded) ([]byte, error) { return nil, nil }, func([]byte, *coded) error { return nil })
	chare.RegisterCodec(func(message) ([]byte, error) { return nil, nil }, func([]byte, message) error { return nil })
	chare.RegisterCodec(
		func(*unique.Handle[int8]) ([]byte, error) { return nil, nil },
		func([]byte, *unique.Handle[int8]) error { return nil })
}

func main() {
	try(1)
	try(uintptr(1))
	try(1i)
	try("s")
	try([]byte("s"))
	try(map[string][]int{})
	try(tree{})
	try(zero[any]())
	try(zero[error]())
	try(zero[chan int]())
	try(zero[func()]())
	try(zero[unsafe.Pointer]())
	try(zero[[]func()]())
	try(zero[[1]func()]())
	try(zero[[0]func()]())
	try(zero[**chan int]())
	try(zero[map[chan int]int]())
	try(zero[map[int]func()]())
	try(hiddenFunc{})
	try(skipped{})
	try(otherTag{})
	try(blank{})
	try(cycle{})
	try(box[int]{})
	try(box[chan int]{})
	try(alias{})

	try(marshaler{})
	try(&marshaler{})
	try(marshalerOf[func()]{})
	try(zero[marshalingFunc]())
	try(halfMarshaler{})
	try(wrongMarshaler{})
	try(overMarshaler{})
	try(embedsMarshaler{})
	try(besideMarshaler{})
	try(struct{ marshaler }{})

	try(coded{})
	try([]*coded{{}})
	try(overCoded{})
	try(note{})
	try(embedsNote{})
	try(besideNote{})
	try(ownNote{})
	try(letter{})
	try(ownLetter{})

	try(chare.Proxy[hiddenFunc]{})
	try(chare.Array[hiddenFunc]{})
	try(chare.Group[hiddenFunc]{})
	try(chare.Section[hiddenFunc]{})
	try(chare.Callback[func()]{})
	try(chare.Future[func()]{})
	try(chare.Channel[int]{})
	try(chare.Region[int]{})
	try(chare.Direct[int]{})
	try(chare.Source{})
	try(chare.Loan[int]{})
	try(chare.Timer{})
	try(chare.Priority(1))
	try(chare.Blocks())
	try(chare.Sum[int]())
	try(zero[*chare.Readonly[int]]())
	try(zero[*chare.Ctx]())

	try(time.Now())
	try(stamp(time.Now()))
	try(time.UTC)
	try(zero[*time.Timer]())
	try(zero[*timer]())
	try(zero[*time.Ticker]())
	try(big.NewInt(1))
	try(big.NewFloat(1))
	try(regexp.MustCompile("a+"))
	try(bytes.NewBufferString("s"))
	try(&strings.Builder{})
	try(strings.NewReader("s"))
	try(zero[*strings.Replacer]())
	try(zero[*bufio.Reader]())
	try(zero[*bufio.Scanner]())
	try(zero[*list.List]())
	try(zero[context.Context]())
	try(zero[context.CancelFunc]())
	try(zero[*io.PipeReader]())
	try(zero[*log.Logger]())
	try(zero[*slog.Logger]())
	try(zero[*chare.Client]())
	try(zero[*task.Func[int, int]]())
	try(zero[*exec.Cmd]())
	try(zero[*template.Template]())
	try(zero[*http.Client]())
	try(zero[*http.Request]())
	try(http.Header{})
	try(image.NewRGBA(image.Rect(0, 0, 1, 1)))
	try(rand.New(rand.NewPCG(1, 2)))
	try(rand.NewChaCha8([32]byte{}))
	try(sha3.New256())
	try(zero[*sha3.SHAKE]())
	try(maphash.MakeSeed())
	try(url.URL{})
	try(net.IPv4zero)
	try(netip.IPv6Loopback())
	try(netip.Prefix{})
	try(&sync.Mutex{})
	try(&sync.RWMutex{})
	try(&sync.WaitGroup{})
	try(&sync.Once{})
	try(&sync.Map{})
	try(&sync.Pool{})
	try(&sync.Cond{})
	try(&atomic.Int64{})
	try(&atomic.Value{})
	try(&atomic.Pointer[int]{})
	try(weak.Pointer[int]{})
	try(reflect.Value{})
	try(os.Stdin)
	try(unique.Make("s"))
	try(unique.Make(netip.IPv6Loopback()))
	try(unique.Make(int8(1)))

	// Of these only a zero value travels, which is of no use.
	try(unique.Make(int16(1)))
	try(must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})))
	try(must(os.OpenRoot(".")))
	try(must(os.FindProcess(os.Getpid())))
	try(runtime.FuncForPC(reflect.ValueOf(main).Pointer()))
	try(trace.NewFlightRecorder(trace.FlightRecorderConfig{}))
}
