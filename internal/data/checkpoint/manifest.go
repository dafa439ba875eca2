// Package checkpoint stores checkpoints: part files that are written in parallel, and a manifest
// whose renaming commits them all at once. docs/checkpoint-format.md describes the format.
package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// Version is the newest format that this release reads, and the one it writes.
const Version = 2

// ManifestName is the file that makes a folder a checkpoint.
const ManifestName = "charmgo.manifest"

// manifestMagic is a MessagePack string.
const manifestMagic = "\xb2charmgo checkpoint"

// A Manifest describes one whole checkpoint.
type Manifest struct {
	Version   int    `msgpack:"-"` // of the format, once it has been read
	ID        ID     `msgpack:"id"`
	Program   string `msgpack:"program"` // see [Program]
	Time      int64  `msgpack:"time"`    // in Unix seconds
	PEs       int    `msgpack:"pes"`
	Processes int    `msgpack:"processes"`
	Parts     []Part `msgpack:"parts"`
	Contents  []Item `msgpack:"contents"`
}

// A Part describes a finished part file.
type Part struct {
	Bytes       int64  `msgpack:"bytes"`
	FooterBytes int64  `msgpack:"footer_bytes"`
	FooterCRC   uint32 `msgpack:"footer_crc"`
}

// An Item is a line of the list of contents, which is for people.
type Item struct {
	Kind  string `msgpack:"kind"`
	Type  string `msgpack:"type"`
	Count int64  `msgpack:"count"`
	Bytes int64  `msgpack:"bytes"`
}

// Bytes is the size of all the parts.
func (m *Manifest) Bytes() (n int64) {
	for _, part := range m.Parts {
		n += part.Bytes
	}
	return n
}

// Written is when the checkpoint was committed.
func (m *Manifest) Written() time.Time { return time.Unix(m.Time, 0) }

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errChecksum = errors.New("checksum mismatch: the file has been altered or truncated")
	errForeign  = errors.New("not a charmgo checkpoint manifest")
)

// inFile names the file in an error, once.
func inFile(path string, err error) error {
	if pathErr, ok := err.(*fs.PathError); err == nil || ok && pathErr.Path == path { //nolint:errorlint // only an outermost one shows its path first
		return err
	}
	return fmt.Errorf("%s: %w", path, err)
}

// A manifest file is four MessagePack values in every version: the magic string, the version, the
// manifest, and a uint32 with the checksum of all that.
func (m *Manifest) encode() ([]byte, error) {
	body, err := msgpack.Marshal(m)
	return seal(append(append([]byte(manifestMagic), Version), body...)), err
}

const sealBytes = 5

func seal(b []byte) []byte {
	return binary.BigEndian.AppendUint32(append(b[:len(b):len(b)], msgpcode.Uint32), crc32.Checksum(b, castagnoli))
}

func decodeManifest(b []byte) (*Manifest, error) {
	rest, ok := bytes.CutPrefix(b, []byte(manifestMagic))
	switch {
	case !ok && !bytes.HasPrefix([]byte(manifestMagic), b):
		return nil, errForeign
	case !ok || len(rest) <= sealBytes:
		return nil, errors.New("the file is truncated")
	}
	whole := bytes.Equal(seal(b[:len(b)-sealBytes]), b)
	if version := rest[0]; version > Version {
		err := fmt.Errorf("format version %d is newer than this release, which reads up to version %d", version, Version)
		if !whole {
			err = fmt.Errorf("%w; also %w", err, errChecksum)
		}
		return nil, err
	}
	if !whole {
		return nil, errChecksum
	}
	m := &Manifest{Version: int(rest[0])}
	if err := codec.Unmarshal(rest[1:len(rest)-sealBytes], m); err != nil {
		return nil, fmt.Errorf("malformed manifest: %w", err)
	}
	if m.Version < 1 || !m.ID.valid() || m.PEs < 1 || m.Processes < 1 || m.PEs%m.Processes != 0 {
		return nil, errors.New("malformed manifest")
	}
	if len(m.Parts) != m.PEs {
		return nil, fmt.Errorf("malformed manifest: it counts %d PEs but lists %d parts", m.PEs, len(m.Parts))
	}
	return m, nil
}

// ReadManifest reads the manifest of the checkpoint in dir.
func ReadManifest(dir string) (*Manifest, error) {
	path := filepath.Join(dir, ManifestName)
	b, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is missing, so no checkpoint has been committed there: %w", path, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	m, err := decodeManifest(b)
	return m, inFile(path, err)
}

// Program returns the import path of the running program, which outlasts rebuilding it and renaming
// its binary. A program that was built from a list of files has none, and gets "".
func Program() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Path != "command-line-arguments" {
		return info.Path
	}
	return ""
}
