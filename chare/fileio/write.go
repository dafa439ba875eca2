package fileio

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/charmgo-hpc/charmgo/chare"
)

// WriteOrdered writes the members' data to a file, in rank order, and replaces any
// file at that path only once the new one is whole and on the disk. So after an
// error, or if the job is killed, the old one is whole.
//
// The new file takes the permissions of the old, and a symbolic link stays one.
// Until then it is beside the old one, with a name that starts with ".fileio-". A
// job that is killed leaves it there.
func WriteOrdered(c *chare.Ctx, path string, data []byte, opts ...chare.Option) error {
	m := newMember(c, opts)
	var d draft // on rank 0
	s := m.begin(fmt.Sprintf("WriteOrdered(%q)", path), func() start {
		if err := d.create(path); err != nil {
			return start{Err: failure(path, err)}
		}
		return start{Path: d.path}
	})
	if s.Err != nil {
		return s.Err
	}
	at := chare.Exscan(c, int64(len(data)), chare.Sum[int64](), opts...)
	f := share(s.ID, func() (*os.File, error) { return os.OpenFile(s.Path, os.O_WRONLY, 0) })
	defer f.abandon()
	err := m.agree(failure(path, m.offPE(func() error {
		return f.use(func(file *os.File) error {
			_, err := file.WriteAt(data, at)
			return err
		})
	})))
	if f.claim() {
		closing := m.offPE(func() error { return f.use(syncAndClose) })
		if err == nil {
			err = failure(path, closing)
		}
	}
	err = m.agree(err)
	if m.rank == 0 {
		whole := err == nil
		if settling := m.offPE(func() error { return d.settle(whole) }); whole {
			err = failure(path, settling)
		}
	}
	return m.agree(err)
}

// failure names the file that the program knows, since err may name only the draft.
func failure(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing %s: %w", path, err)
}

func syncAndClose(file *os.File) error { return errors.Join(file.Sync(), file.Close()) }

// draft is the new file, until it takes the place of its target.
type draft struct {
	path, target string
	old          fs.FileInfo // nil if there is none
}

func (d *draft) create(path string) (err error) {
	d.target, d.old, err = follow(path)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if d.old != nil {
		if err := requireRegular("replace", path, d.old); err != nil {
			return err
		}
		mode = 0o600 // the old file may be private, or read-only
	}
	folder, _ := filepath.Split(d.target)
	d.path = folder + ".fileio-" + rand.Text()
	file, err := os.OpenFile(d.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return file.Close()
}

// follow returns the path that is at the end of any symbolic links, and what is there, if anything.
func follow(path string) (string, fs.FileInfo, error) {
	if _, err := os.Stat(path); err != nil && (path == "" || !errors.Is(err, fs.ErrNotExist)) { // such as links that go round
		return "", nil, err
	}
	for {
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, nil, nil
		}
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, info, err
		}
		to, err := os.Readlink(path)
		if err != nil {
			return "", nil, err
		}
		if folder, _ := filepath.Split(path); !filepath.IsAbs(to) {
			to = folder + to // Join would take a .. back out of a link
		}
		path = to
	}
}

// settle puts a draft that is whole in its place, and removes any other.
func (d *draft) settle(whole bool) error {
	defer os.Remove(d.path) // which is gone if all has gone well
	if !whole {
		return nil
	}
	if d.old != nil {
		if err := os.Chmod(d.path, d.old.Mode().Perm()); err != nil {
			return err
		}
	}
	if err := os.Rename(d.path, d.target); err != nil {
		return err
	}
	// Not every system can sync a folder, and by now an error could not leave the old file.
	name, _ := filepath.Split(d.target)
	if folder, err := os.Open(name + "."); err == nil {
		_ = syncAndClose(folder)
	}
	return nil
}
