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
// Until then the new file is beside the old one, with a name that starts with
// ".fileio-". A job that ends meanwhile may leave it there.
//
// The caller must be allowed to write the old file. The new one takes its
// permissions, and its owner and group if the caller may give those. A symbolic
// link stays one, but other hard links keep the old file.
func WriteOrdered(c *chare.Ctx, path string, data []byte, opts ...chare.Option) error {
	m := join(c, writeOrderedCall(fmt.Sprintf("WriteOrdered(%q)", path)), opts)
	var d draft // on rank 0
	s := m.begin(func() start {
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

// private is a draft's mode: every process must be able to open it, and the old file may be secret.
const private = 0o600

// draft is the new file, until it takes the place of its target.
type draft struct {
	path, target string
	old          fs.FileInfo // nil if there is none
	mode         fs.FileMode // that it will have
}

func (d *draft) create(path string) (err error) {
	d.target, d.old, err = follow(path)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if d.old != nil {
		old, err := os.OpenFile(path, os.O_WRONLY, 0) // a rename would not ask
		if err != nil {
			return err
		}
		_ = old.Close()
		mode = private
	}
	folder, _ := filepath.Split(d.target)
	d.path = folder + ".fileio-" + rand.Text()
	file, err := os.OpenFile(d.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer file.Close()
	model := d.old
	if model == nil {
		if model, err = file.Stat(); err != nil { // which shows the umask
			return err
		}
	}
	d.mode = model.Mode().Perm()
	_ = file.Chmod(private) // if that was needed, the members fail to open it
	return nil
}

// follow returns the path that is at the end of any symbolic links, and what is there, if anything.
func follow(path string) (string, fs.FileInfo, error) {
	switch info, err := os.Stat(path); {
	case err == nil && !info.Mode().IsRegular():
		return "", nil, requireRegular("replace", path, info)
	case err != nil && (path == "" || !errors.Is(err, fs.ErrNotExist)): // such as links that go round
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
	if d.old != nil && !takeOwners(d.path, d.old) {
		others := d.mode & 0o007
		d.mode = d.mode&^0o070 | d.mode&(others<<3) // another group gets no more than it had
	}
	if err := os.Chmod(d.path, d.mode); err != nil && d.old != nil { // some file systems have no modes
		return err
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
