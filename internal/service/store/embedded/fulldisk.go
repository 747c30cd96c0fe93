package embedded

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const retryEvery = 100 * time.Millisecond

var errDiskFull = errors.New("the disk under the data folder is full; the service carries on by itself once there is room")

// patientFS makes a write to a full disk wait for room. Pebble treats a failed
// write to its log as fatal, whereas one that is merely late harms nothing.
// A failed fsync is not retried, since the kernel may have dropped the pages.
type patientFS struct {
	vfs.FS
	log     *slog.Logger
	waiting atomic.Int64
}

// err is non-nil while any write is waiting.
func (fs *patientFS) err() error {
	if fs.waiting.Load() > 0 {
		return errDiskFull
	}
	return nil
}

func (fs *patientFS) retry(write func() error) error {
	full := func(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
	err := write()
	if !full(err) {
		return err
	}
	fs.log.Error("the disk is full: refusing requests until there is room", "error", err)
	fs.waiting.Add(1)
	defer fs.waiting.Add(-1)
	for ; full(err); err = write() {
		time.Sleep(retryEvery)
	}
	fs.log.Info("the disk has room again")
	return err
}

func (fs *patientFS) openFile(open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	err := fs.retry(func() (err error) {
		file, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	return patientFile{file, fs}, nil
}

func (fs *patientFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.openFile(func() (vfs.File, error) { return fs.FS.Create(name, category) })
}

func (fs *patientFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.openFile(func() (vfs.File, error) { return fs.FS.ReuseForWrite(old, name, category) })
}

func (fs *patientFS) Rename(old, name string) error {
	return fs.retry(func() error { return fs.FS.Rename(old, name) })
}

func (fs *patientFS) Unwrap() vfs.FS { return fs.FS }

type patientFile struct {
	vfs.File
	fs *patientFS
}

func (f patientFile) Write(data []byte) (written int, err error) {
	err = f.fs.retry(func() error {
		n, err := f.File.Write(data[written:])
		written += n
		return err
	})
	return written, err
}
