package job

import (
	"errors"
	"os"
	"reflect"
	"runtime"
	"sort"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
)

// Run takes neither the launcher nor the command line into account. That is right for an inner
// job, before Main or inside it, and a mistake where Main was meant.

var errNeedsMain = errors.New("charmrun started several processes, but the program calls Run or Start, whose job stays inside one; " +
	"call Main instead (for separate jobs, set CHARMGO_ALONE=1)")

var (
	mainBegun atomic.Bool
	warnOnce  sync.Once
)

// checkNotMain refuses a Run that must have been meant as Main, and warns of one that may have.
// sized says that the Run was given its number of PEs.
func checkNotMain(opts *options.Set, sized bool) error {
	ignored := options.Taken()
	if mainBegun.Load() || !boot.Expected() && len(ignored) == 0 || sized && hasMain() {
		return nil
	}
	var err error
	if boot.Required() && !hasMain() {
		err = errNeedsMain
	}
	warnOnce.Do(func() {
		if !boot.First() {
			return
		}
		log := NewLogger(opts, os.Stderr)
		if err != nil { // the program may drop it
			log.Error().Msg(err.Error())
			return
		}
		if boot.Expected() {
			log.Warn().Msg("a launcher started this process, but Run's job stays inside it; only Main makes one job of the launcher's processes (for separate jobs, set CHARMGO_ALONE=1)")
		}
		if len(ignored) > 0 {
			log.Warn().Msgf("Run ignores the runtime options on the command line (%s); Main obeys them, and Run those in Config.Args", strings.Join(ignored, " "))
		}
	})
	return err
}

// hasMain reports whether the program can call Main at all. The linker drops a function that
// nothing refers to, so this looks for it among the program's functions, by name.
var hasMain = sync.OnceValue(func() bool {
	own := reflect.ValueOf(Err).Pointer()
	prefix, named := strings.CutSuffix(runtime.FuncForPC(own).Name(), ".Err")
	if !named { // an obfuscator has been at work
		return true
	}
	beyond := sort.Search(1<<30, func(i int) bool { return runtime.FuncForPC(own+uintptr(i)) == nil })
	for f := runtime.FuncForPC(own + uintptr(beyond) - 1); f != nil; f = runtime.FuncForPC(f.Entry() - 1) {
		if runtime.FuncForPC(f.Entry()).Name() == prefix+".Main" { // f itself may be one that was inlined there
			return true
		}
	}
	return false
})
