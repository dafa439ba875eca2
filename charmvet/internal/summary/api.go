package summary

import (
	"go/types"
	"slices"
	"strings"
)

// This file has all that is known by name, of the runtime and of the standard library.

const module = "github.com/charmgo-hpc/charmgo/"

// CharePath is the import path of package chare.
const CharePath = module + "chare"

// isRuntime reports whether a package is known by this file, and not by its source.
func isRuntime(path string) bool {
	return path == CharePath || path == CharePath+"/task" || path == CharePath+"/charetest" ||
		strings.HasPrefix(path, module+"internal/")
}

// apiName shortens the key of a function of the runtime, as to "chare.Future.Get". It leaves any other.
func apiName(key string) string {
	if name, ok := strings.CutPrefix(key, CharePath+"/"); ok {
		return name
	}
	if name, ok := strings.CutPrefix(key, CharePath+"."); ok {
		return "chare." + name
	}
	return key
}

// waits always need a threaded caller. chare.Rank does only with Over.
var waits = []string{
	"chare.Allgather", "chare.Allreduce", "chare.AllreduceInto", "chare.Alltoall", "chare.Array.DoneInserting",
	"chare.Barrier", "chare.Channel.Recv", "chare.Channel.RecvInto", "chare.Checkpoint", "chare.Exscan",
	"chare.Finish", "chare.First", "chare.Future.Get", "chare.Future.GetWithin", "chare.Readonly.Set",
	"chare.ReduceScatter", "chare.Scan", "chare.Share", "chare.Split", "chare.WaitQuiescence",
	"fileio.ReadSplit", "fileio.WriteOrdered", "task.Func.Map", "task.Func.MapUnordered",
}

// mappers return a sequence that holds their Ctx, and waits while it is ranged over.
var mappers = []string{"task.Func.Map", "task.Func.MapUnordered"}

var blockers = []string{"time.Sleep", "chare.Ask", "chare.Client.Close", "chare.Client.Do"}

// verbs says what these do with their func arguments. Any other function of package chare that
// takes an entry uses it.
var verbs = map[string]Verb{
	"chare.Entry":          Registers,
	"chare.Callable":       Registers,
	"chare.Method.When":    Guards,
	"chare.Method.WhenTag": Guards,
	"chare.Main":           RunsBody,
	"chare.Run":            RunsBody,
	"charetest.Run":        RunsBody,
	"charetest.Simulate":   RunsBody,
	"chare.Client.Do":      RunsForClient,
	"task.Register":        RunsTask,
}

var modifiers = map[string]Verb{"chare.Method.Threaded": Threads, "chare.Method.Borrowed": Borrows}

// returnsEntry reports whether a function's result stands for its first argument.
func returnsEntry(name string) bool {
	return verbs[name] == Registers || strings.HasPrefix(name, "chare.Method.")
}

// roles has those of the type parameters of a function, or of a method's receiver.
var roles = map[string]map[int]Role{
	"chare.Entry":         {0: State, 1: argument},
	"chare.Callable":      {0: State, 1: argument, 2: result},
	"task.Register":       {0: argument, 1: result},
	"chare.Allgather":     {0: value},
	"chare.Allreduce":     {0: value},
	"chare.AllreduceInto": {0: value},
	"chare.Alltoall":      {0: value},
	"chare.Callback.Send": {0: value},
	"chare.Channel.Send":  {0: value},
	"chare.Checkpoint":    {0: value},
	"chare.Contribute":    {0: value},
	"chare.Exscan":        {0: value},
	"chare.Future.Then":   {0: value},
	"chare.Gather":        {0: value},
	"chare.NewReadonly":   {0: value},
	"chare.ReduceScatter": {0: value},
	"chare.RegisterType":  {0: value},
	"chare.Scan":          {0: value},
	"chare.Share":         {0: value},
	"chare.RegisterCodec": {0: hasCodec},
}

// callsBack reports whether a function without a summary calls its func arguments for its caller.
func callsBack(name string) (Manner, bool) {
	switch name {
	case "chare.Finish", "chare.Ctx.Span", "task.Func.Map", "task.Func.MapUnordered", "sync.Map.Range":
		return Plainly, true
	case "sync.Once.Do":
		return Once, true
	case "chare.Go":
		return OffPE, true
	case "chare.ParallelFor":
		return Shared, true
	}
	pkg, _, _ := strings.Cut(name, ".")
	return Plainly, slices.Contains([]string{"bytes", "io/fs", "maps", "path/filepath", "slices", "sort", "strings"}, pkg)
}

// spawners run their func arguments on other goroutines.
var spawners = map[string]string{
	"chare.Go":                               "a function given to chare.Go",
	"chare.ParallelFor":                      "the body of chare.ParallelFor",
	"context.AfterFunc":                      aGoroutine,
	"golang.org/x/sync/errgroup.Group.Go":    aGoroutine,
	"golang.org/x/sync/errgroup.Group.TryGo": aGoroutine,
	"iter.Pull":                              InPull,
	"iter.Pull2":                             InPull,
	"net/http.HandleFunc":                    aHandler,
	"net/http.ServeMux.HandleFunc":           aHandler,
	"sync.WaitGroup.Go":                      aGoroutine,
	"time.AfterFunc":                         aGoroutine,
}

const (
	aGoroutine = "a goroutine"
	aHandler   = "an HTTP handler"
)

// These are the Whats of the Keeps that have remedies of their own.
const (
	InDo   = "a function given to Client.Do"
	InPull = "a sequence given to iter.Pull"
)

// joiners wait for goroutines.
var joiners = []string{"sync.WaitGroup.Wait", "golang.org/x/sync/errgroup.Group.Wait"}

// lenders go on using a slice after they have returned.
var lenders = []string{"chare.Direct.From", "chare.Expose", "chare.Lend", "chare.Loan.Take", "chare.Region.Get", "chare.Region.Put"}

// enders leave nobody to read the chare's state.
var enders = []string{"chare.Ctx.Abort", "chare.Ctx.Destroy", "chare.Ctx.Exit"}

// containers store their other arguments in their receiver.
var containers = []string{
	"container/list.List.PushBack", "container/list.List.PushFront", "sync.Map.LoadOrStore", "sync.Map.Store",
	"sync.Pool.Put", "sync/atomic.Pointer.Store", "sync/atomic.Value.Store",
}

// views return something that shares memory with their first argument.
var views = []string{
	"bytes.Cut", "bytes.Fields", "bytes.NewBuffer", "bytes.NewReader", "bytes.Split", "bytes.SplitN", "bytes.Trim",
	"bytes.TrimLeft", "bytes.TrimPrefix", "bytes.TrimRight", "bytes.TrimSpace", "bytes.TrimSuffix", "slices.Clip",
	"slices.Compact", "slices.CompactFunc", "slices.Delete", "slices.DeleteFunc", "slices.Grow",
}

// fillers write to what their argument of this index leads to. A receiver is the first.
var fillers = map[string]int{
	"chare.AllreduceInto": 1, "chare.Channel.RecvInto": 2, "chare.Loan.Take": 2, "chare.Region.Get": 3, "chare.Share": 2,
	"clear": 0, "copy": 0, "delete": 0, "encoding/json.Unmarshal": 1, "maps.Copy": 0, "maps.DeleteFunc": 0,
	"slices.Reverse": 0, "slices.Sort": 0, "slices.SortFunc": 0, "slices.SortStableFunc": 0,
	"sort.Float64s": 0, "sort.Ints": 0, "sort.Slice": 0, "sort.SliceStable": 0, "sort.Strings": 0,
}

// printers are the packages whose functions only show what they are given.
var printers = []string{"fmt", "github.com/rs/zerolog", "log", "log/slog"}

// splitters return a sequence of views of their first argument.
var splitters = []string{"bytes.FieldsSeq", "bytes.Lines", "bytes.SplitSeq", "slices.Chunk"}

var (
	tryLockers = []string{"sync.Mutex.TryLock", "sync.RWMutex.TryLock", "sync.RWMutex.TryRLock"}
	lockers    = []string{"sync.Mutex.Lock", "sync.RWMutex.Lock", "sync.RWMutex.RLock", "sync.Locker.Lock"}
	unlockers  = []string{"sync.Mutex.Unlock", "sync.RWMutex.Unlock", "sync.RWMutex.RUnlock", "sync.Locker.Unlock"}
)

func isCtx(t types.Type) bool { return originID(pointee(t)) == CharePath+".Ctx" }

func isMethodHandle(t types.Type) bool { return originID(pointee(t)) == CharePath+".Method" }

// entryTypes returns the types of the chare and the argument of an entry's signature, or of a
// *chare.Method. For any other type they are nil.
func entryTypes(t types.Type) (chare, arg types.Type) {
	if isMethodHandle(t) {
		args := pointee(t).(*types.Named).TypeArgs()
		return args.At(0), args.At(1)
	}
	f, ok := t.Underlying().(*types.Signature)
	if !ok || f.Params().Len() != 3 || !isCtx(f.Params().At(1).Type()) {
		return nil, nil
	}
	if chare := pointee(f.Params().At(0).Type()); chare != nil {
		return chare, f.Params().At(2).Type()
	}
	return nil, nil
}
