// Package disk keeps small JSON files that survive a kill, and the locks around
// them, for the file guard and the agent's state. It imports nothing from this
// module.
package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	json "github.com/go-json-experiment/json/v1"
	"github.com/gofrs/flock"
)

// Format is the version of every file that Save writes.
const Format = 1

type envelope struct {
	Format int `json:"format"`
	Data   any `json:"data"`
}

// Load reads a file that Save wrote. If there is none, value stays as it is.
func Load(path string, value any) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return decode(path, data, value)
}

func decode(path string, data []byte, value any) error {
	stored := envelope{Data: value}
	err := json.Unmarshal(data, &stored)
	switch {
	case stored.Format > Format:
		return fmt.Errorf("%s has format %d, and this leasefence reads format %d; upgrade leasefence", path, stored.Format, Format)
	case err != nil:
		return Damaged(path, err)
	case stored.Format != Format:
		return Damaged(path, errors.New("it names no format"))
	}
	return nil
}

// ErrDamaged is in the error for a file that cannot be what Save wrote.
var ErrDamaged = errors.New("is damaged")

// Damaged returns such an error, with the way out.
func Damaged(path string, cause error) error {
	return fmt.Errorf("%s %w (%w); once no agent is at work, delete it", path, ErrDamaged, cause)
}

// Save replaces a file whole, so that a reader needs no lock. The caller holds
// the lock of its writers. The new name outlasts a power cut only after Sync.
func Save(path string, value any, mode fs.FileMode) error {
	data, err := json.Marshal(envelope{Format: Format, Data: value})
	if err != nil {
		return err
	}
	// A killed writer's leftover may belong to another user.
	next := path + ".next"
	_ = os.Remove(next)
	file, err := os.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(append(data, '\n'))
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(next, path)
}

// Note replaces a file without waiting for the disk, for what may be lost or ends with the
// processes that it is about. Several processes may note one file at once.
func Note(path string, value any) error {
	data, err := json.Marshal(envelope{Format: Format, Data: value})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return replace(path, data)
}

func replace(path string, data []byte) error {
	next := fmt.Sprint(path, ".", os.Getpid())
	if err := os.WriteFile(next, data, 0o600); err != nil {
		return err
	}
	return os.Rename(next, path)
}

// Sync makes the names in a folder durable.
func Sync(dir string) error {
	if runtime.GOOS == "windows" {
		// Windows cannot sync a folder.
		return nil
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// ErrBusy says that another process kept a lock for as long as was allowed.
var ErrBusy = errors.New("another process holds the lock")

// Lock is a lock on a side file. Two that lock one path must find the same
// file, so it is not removed after use.
type Lock struct {
	Path   string
	Mode   fs.FileMode
	Shared bool
}

// Take waits up to limit for the lock, since a stopped process keeps its own.
func (l Lock) Take(ctx context.Context, limit time.Duration) (unlock func(), err error) {
	const poll = 2 * time.Millisecond
	lock := flock.New(l.Path, flock.SetPermissions(l.Mode))
	try := lock.TryLock
	if l.Shared {
		try = lock.TryRLock
	}
	for began := time.Now(); ; {
		switch locked, err := try(); {
		case err != nil:
			return nil, fmt.Errorf("locking %s: %w", l.Path, err)
		case locked:
			return func() { _ = lock.Close() }, nil
		case time.Since(began) >= limit:
			return nil, fmt.Errorf("%w %s", ErrBusy, l.Path)
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for the lock %s: %w", l.Path, ctx.Err())
		case <-time.After(poll + min(time.Since(began)/20, 25*poll)):
		}
	}
}

// Held reports whether some process has the lock to itself.
func (l Lock) Held() bool {
	l.Shared = true
	unlock, err := l.Take(context.Background(), 0)
	if err == nil {
		unlock()
	}
	return errors.Is(err, ErrBusy)
}
