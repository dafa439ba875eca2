package checkpoint

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// An ID tells one checkpoint's files from those of another in the same folder.
type ID string

var (
	idPattern = regexp.MustCompile(`^[0-9a-f]{16}$`)
	ourNames  = regexp.MustCompile(`^charmgo-([0-9a-f]{16})(?:-(\d+)\.part|\.pending)$`)
)

func (id ID) valid() bool { return idPattern.MatchString(string(id)) }

func (id ID) partPath(dir string, n int) string {
	return filepath.Join(dir, fmt.Sprintf("charmgo-%s-%d.part", id, n))
}

// partHeader is a MessagePack string that starts a part file.
func (id ID) partHeader(n int) []byte {
	text := fmt.Sprintf("charmgo part %s-%d", id, n)
	return append([]byte{0xd9, byte(len(text))}, text...)
}

// Begin prepares dir for a new checkpoint, whose parts may then be written. [Commit] or [Abandon]
// ends it. Only one job may write to a folder at a time.
func Begin(dir string) (ID, error) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		return "", errors.New("checkpoints need a little-endian processor")
	}
	if dir == "" {
		return "", errors.New("the folder's name is empty")
	}
	if err := makeDir(dir); err != nil {
		return "", err
	}
	// Clearing away what killed runs left keeps them from filling the disk. If the manifest cannot
	// be read, it is not known which parts it needs, so they all stay until it is replaced.
	switch m, err := ReadManifest(dir); {
	case err == nil:
		sweep(dir, func(id ID) bool { return id != m.ID })
	case errors.Is(err, fs.ErrNotExist):
		sweep(dir, func(ID) bool { return true })
	case errors.Is(err, errForeign):
		return "", fmt.Errorf("%w, so it will not be replaced", err)
	}
	var id [8]byte
	rand.Read(id[:])
	return ID(hex.EncodeToString(id[:])), nil
}

// makeDir is os.MkdirAll with each new folder made durable.
func makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return os.MkdirAll(dir, 0o777)
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return syncDir(parent)
}

// Commit makes m's parts the checkpoint of dir, then deletes the previous one. If it fails, dir
// holds a whole checkpoint if it did before.
func Commit(dir string, m *Manifest) error { return commit(dir, m, os.Rename) }

func commit(dir string, m *Manifest, rename func(from, to string) error) error {
	m.Time = time.Now().Unix()
	pending := filepath.Join(dir, "charmgo-"+string(m.ID)+".pending")
	err := m.CheckSizes(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; every process must see the same folder, and no other job may write to it", err)
	}
	if err == nil {
		err = m.write(pending)
	}
	if err == nil {
		err = syncDir(dir) // the names of the parts must last if the manifest does
	}
	if err != nil {
		Abandon(dir, m.ID)
		return err
	}
	// On NFS a rename that reports failure may have taken place, and a read may come from a stale
	// cache. Only removing the pending manifest proves that it has not, and never will.
	if err := rename(pending, filepath.Join(dir, ManifestName)); err != nil {
		if os.Remove(pending) == nil {
			Abandon(dir, m.ID)
			return err
		}
		if now, readErr := ReadManifest(dir); readErr != nil || now.ID != m.ID {
			return err // either manifest may be in place, so both keep their parts
		}
	}
	if err := syncDir(dir); err != nil {
		return err // either manifest may be the one on disk, so both keep their parts
	}
	sweep(dir, func(id ID) bool { return id != m.ID })
	return nil
}

func (m *Manifest) write(path string) error {
	b, err := m.encode()
	if err != nil {
		return err
	}
	f, err := createNew(path)
	if err != nil {
		return err
	}
	_, err = f.Write(b)
	return syncAndClose(f, err)
}

// Abandon deletes the files of a checkpoint that will not be committed.
func Abandon(dir string, id ID) { sweep(dir, func(other ID) bool { return other == id }) }

// sweep deletes the files of the checkpoints that stale picks. A file must have our kind of name
// and begin as we would have begun it. What cannot be deleted is tried again at the next checkpoint.
func sweep(dir string, stale func(ID) bool) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		match := ourNames.FindStringSubmatch(e.Name())
		if match == nil || !e.Type().IsRegular() || !stale(ID(match[1])) {
			continue
		}
		header := []byte(manifestMagic)
		if n, err := strconv.Atoi(match[2]); err == nil {
			header = ID(match[1]).partHeader(n)
		}
		if path := filepath.Join(dir, e.Name()); beginsLike(path, header) {
			os.Remove(path)
		}
	}
}

// beginsLike allows for a writer that was killed within the header.
func beginsLike(path string, header []byte) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	got, err := io.ReadAll(io.LimitReader(f, int64(len(header))))
	return err == nil && bytes.HasPrefix(header, got)
}

func createNew(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// syncFile is a variable because only a power cut would show a test that it is missing.
var syncFile = (*os.File).Sync

// syncAndClose closes f and returns the first error, counting the one given.
func syncAndClose(f *os.File, err error) error {
	if err == nil {
		err = syncFile(f)
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	return err
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a folder
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	// Some network file systems cannot either.
	if err := syncAndClose(f, nil); !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}
