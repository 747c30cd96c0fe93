package embedded

import (
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// zeros is what is written ahead of a log's end at a time.
var zeros [128 << 10]byte

// logFS makes Pebble's write-ahead logs quick to sync and safe to copy.
//
// An fsync after an append must also write the file's new length, so zeros are
// written ahead, and most records overwrite them. Pebble reads them as the end of
// the log, as it does the old records in a log that it has reused.
//
// A copy that read such an end, and then records written meanwhile, would be
// corrupt. So writes to the logs wait while one is open for reading.
type logFS struct {
	vfs.FS
	inUse sync.Mutex
}

// logCategory is what Pebble gives for a log that it is to write, and not for a copy.
const logCategory = "pebble-wal"

func (fs *logFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || category != logCategory {
		return file, err
	}
	return &logWriter{File: file, fs: fs}, nil
}

func (fs *logFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	info, err := fs.Stat(old)
	if err != nil {
		return nil, err
	}
	file, err := fs.FS.ReuseForWrite(old, name, category)
	if err != nil {
		return nil, err
	}
	return &logWriter{File: file, fs: fs, size: info.Size()}, nil
}

func (fs *logFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.Open(name, opts...)
	if err != nil || !strings.HasSuffix(name, ".log") {
		return file, err
	}
	fs.inUse.Lock()
	return logReader{file, sync.OnceFunc(fs.inUse.Unlock)}, nil
}

func (fs *logFS) Unwrap() vfs.FS { return fs.FS }

type logWriter struct {
	vfs.File
	fs            *logFS
	written, size int64
}

func (f *logWriter) Write(data []byte) (int, error) {
	f.fs.inUse.Lock()
	defer f.fs.inUse.Unlock()
	n, err := f.File.Write(data)
	if f.written += int64(n); err == nil && f.written > f.size {
		// The log is whole without them, so a full disk is the next write's to report.
		ahead, _ := f.WriteAt(zeros[:], f.written)
		f.size = f.written + int64(ahead)
	}
	return n, err
}

type logReader struct {
	vfs.File
	done func()
}

func (f logReader) Close() error {
	f.done()
	return f.File.Close()
}
