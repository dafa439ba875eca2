package launch

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"
)

// An input carries standard input to whichever process is rank 0 at the time.
type input struct {
	file   *os.File // may be nil
	begin  sync.Once
	chunks chan []byte // closed at the end of the file
	closed chan struct{}
}

func newInput(file *os.File) *input {
	return &input{file: file, chunks: make(chan []byte), closed: make(chan struct{})}
}

// inheritable reports whether a child can read the file itself. A terminal
// serves only its foreground process group.
func (in *input) inheritable() bool {
	info, err := in.file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice == 0
}

// feed copies the input to w until either ends or stop is closed, and closes w.
func (in *input) feed(w *os.File, stop <-chan struct{}) {
	in.begin.Do(func() { go in.read() })
	defer w.Close()
	for {
		select {
		case chunk, ok := <-in.chunks:
			if _, err := w.Write(chunk); !ok || err != nil {
				return
			}
		case <-stop:
			return
		}
	}
}

func (in *input) read() {
	defer close(in.chunks)
	for !isClosed(in.closed) {
		buf := make([]byte, 32<<10)
		n, err := in.file.Read(buf)
		if errors.Is(err, syscall.EIO) { // a terminal, while charmrun is in the background
			time.Sleep(250 * time.Millisecond)
			continue
		} else if err != nil {
			return
		}
		select {
		case in.chunks <- buf[:n]:
		case <-in.closed:
		}
	}
}

func (in *input) close() { close(in.closed) }
