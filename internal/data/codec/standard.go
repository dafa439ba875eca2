package codec

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	oldrand "math/rand"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"syscall"
	"time"
)

// This file has what the standard library would register for itself. It imports nothing that a
// program does not have already through the runtime.

// standardPrefix starts the key of a standard sentinel. That of any other is its text.
const standardPrefix = "std:"

func (r *registry) addStandard() {
	for _, t := range []reflect.Type{
		reflect.TypeOf(oldrand.NewSource(0)).Elem(), reflect.TypeFor[oldrand.Rand](),
		reflect.TypeFor[rand.PCG](), reflect.TypeFor[rand.ChaCha8](), reflect.TypeFor[rand.Rand](),
		reflect.TypeFor[time.Time](), reflect.TypeFor[time.Duration](),
		// os.IsNotExist and its like look at these types, not at a chain.
		reflect.TypeFor[syscall.Errno](), reflect.TypeFor[fs.PathError](), reflect.TypeFor[os.LinkError](), reflect.TypeFor[os.SyscallError](),
		reflect.TypeFor[strconv.NumError](),
	} {
		r.add(t)
		r.add(reflect.PointerTo(t))
	}
	// Checkpoints hold these names.
	for name, sentinel := range map[string]error{
		"bufio.ErrAdvanceTooFar":     bufio.ErrAdvanceTooFar,
		"bufio.ErrBadReadCount":      bufio.ErrBadReadCount,
		"bufio.ErrBufferFull":        bufio.ErrBufferFull,
		"bufio.ErrFinalToken":        bufio.ErrFinalToken,
		"bufio.ErrInvalidUnreadByte": bufio.ErrInvalidUnreadByte,
		"bufio.ErrInvalidUnreadRune": bufio.ErrInvalidUnreadRune,
		"bufio.ErrNegativeAdvance":   bufio.ErrNegativeAdvance,
		"bufio.ErrNegativeCount":     bufio.ErrNegativeCount,
		"bufio.ErrTooLong":           bufio.ErrTooLong,
		"bytes.ErrTooLarge":          bytes.ErrTooLarge,
		"context.Canceled":           context.Canceled,
		"context.DeadlineExceeded":   context.DeadlineExceeded,
		"errors.ErrUnsupported":      errors.ErrUnsupported,
		"exec.ErrDot":                exec.ErrDot,
		"exec.ErrNotFound":           exec.ErrNotFound,
		"exec.ErrWaitDelay":          exec.ErrWaitDelay,
		"filepath.ErrBadPattern":     filepath.ErrBadPattern,
		"fs.ErrClosed":               fs.ErrClosed,
		"fs.ErrExist":                fs.ErrExist,
		"fs.ErrInvalid":              fs.ErrInvalid,
		"fs.ErrNotExist":             fs.ErrNotExist,
		"fs.ErrPermission":           fs.ErrPermission,
		"fs.SkipAll":                 fs.SkipAll,
		"fs.SkipDir":                 fs.SkipDir,
		"io.EOF":                     io.EOF,
		"io.ErrClosedPipe":           io.ErrClosedPipe,
		"io.ErrNoProgress":           io.ErrNoProgress,
		"io.ErrShortBuffer":          io.ErrShortBuffer,
		"io.ErrShortWrite":           io.ErrShortWrite,
		"io.ErrUnexpectedEOF":        io.ErrUnexpectedEOF,
		"net.ErrClosed":              net.ErrClosed,
		"net.ErrWriteToConnected":    net.ErrWriteToConnected,
		"os.ErrDeadlineExceeded":     os.ErrDeadlineExceeded,
		"os.ErrNoDeadline":           os.ErrNoDeadline,
		"os.ErrNoHandle":             os.ErrNoHandle,
		"os.ErrProcessDone":          os.ErrProcessDone,
		"strconv.ErrRange":           strconv.ErrRange,
		"strconv.ErrSyntax":          strconv.ErrSyntax,
	} {
		r.sentinels[standardPrefix+name], r.keys[sentinel] = sentinel, standardPrefix+name
	}
}
