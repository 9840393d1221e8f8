package quorum

import (
	"errors"
	"io/fs"
	"os"

	"github.com/sluicemq/sluice/internal/vfs"
)

// private is a file system whose new files only their owner can read, as is true of raft.db. Snapshots hold
// users' credentials.
type private struct{ vfs.FS }

// Open implements [vfs.FS]. A file that the machine does not know is in memory, and has no permissions.
func (p private) Open(path string, mode vfs.Mode) (vfs.File, error) {
	file, err := p.FS.Open(path, mode)
	if err != nil || mode != vfs.Create {
		return file, err
	}
	if err := os.Chmod(path, 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errors.ErrUnsupported) {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
