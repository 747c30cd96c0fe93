package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"

	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
	"github.com/leasefence/leasefence/internal/service/store/record"
)

// What a data folder holds.
const (
	formatFile = "format"
	lockFile   = "lock"
	pebbleDir  = "pebble"
	backupsDir = "backups"
	// backupMark is in a backup until it is first opened.
	backupMark = "is-backup"
	// openMark is there until the store is closed. A copy that has it was made of a store
	// that went on, so it is a backup too. One without may be the folder, moved.
	openMark = "is-open"
)

// Open opens the store in dir, and creates it if there is none.
func Open(dir string, opts store.Options) (*Store, error) {
	s, err := open(dir, opts, vfs.Default)
	if err != nil {
		return nil, fmt.Errorf("data folder %s: %w", dir, err)
	}
	return s, nil
}

func open(dir string, opts store.Options, files vfs.FS) (_ *Store, err error) {
	// The records hold lease secrets, so only the owner may look in.
	if err := os.MkdirAll(filepath.Join(dir, pebbleDir), 0o700); err != nil {
		return nil, err
	}
	s := &Store{
		dir: dir, opts: opts, lock: flock.New(filepath.Join(dir, lockFile)), fs: &patientFS{FS: &logFS{FS: files}, log: opts.Log},
		queue: make(chan *job, 4*maxGroup), closing: make(chan struct{}), stopped: make(chan struct{}),
	}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, errors.New("another Leasefence process is using it; stop that one, or give this one its own --data, or share a Redis with --redis")
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.lock.Unlock())
		}
	}()
	if err := checkFormat(dir); err != nil {
		return nil, err
	}
	if s.db, err = pebble.Open(filepath.Join(dir, pebbleDir), pebbleOptions(s.fs, opts.Log)); err != nil {
		return nil, err
	}
	if err := s.recover(); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	go s.run()
	return s, nil
}

// recover loads the namespaces. A restart loses nothing that was answered, so only a
// backup, a copy, or data that an earlier release left counts as an interruption.
func (s *Store) recover() error {
	mark := filepath.Join(s.dir, backupMark)
	_, err := os.Stat(mark)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	isBackup, original := err == nil, isOriginal(s.dir)
	_, err = os.Stat(filepath.Join(s.dir, openMark))
	copiedOpen := err == nil && !original
	restored := isBackup || copiedOpen
	s.disk = newDisk(s.db)
	err = catch(func() {
		s.namespaces = loadNamespaces(s.disk)
		for name, ns := range s.namespaces {
			var op lease.Op = &lease.Probe{}
			if restored || !original || ns.header.BornAt == 0 {
				op = &lease.Interruption{DataLost: restored}
			}
			_, err := s.apply(store.Request{Namespace: name, Op: op})
			must(err)
		}
		s.disk.sync()
		// A crash while the mark is made anew must not look like a copy of an open store.
		must(os.RemoveAll(filepath.Join(s.dir, openMark)))
		must(markOriginal(s.dir))
		must(os.WriteFile(filepath.Join(s.dir, openMark), nil, 0o600))
	})
	if err != nil || !restored {
		return err
	}
	s.restored = len(s.namespaces)
	s.opts.Log.Warn("opened a backup: every lease in it has ended as reset")
	return os.RemoveAll(mark)
}

func checkFormat(dir string) error {
	text, err := os.ReadFile(filepath.Join(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return writeFormat(dir)
	} else if err != nil {
		return err
	}
	switch format, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil || format < 1:
		return fmt.Errorf("its %q file holds %.20q, not a format version", formatFile, text)
	case format > record.Format:
		return fmt.Errorf("it has format %d and this release reads up to %d: %w", format, record.Format, store.ErrNewerFormat)
	case format < record.Format:
		// This comes first, so that an older release never reads a newer record.
		// Each namespace then brings itself up to date, as lease.RepairAll describes.
		return writeFormat(dir)
	}
	return nil
}

func writeFormat(dir string) error {
	return maybe.WriteFile(filepath.Join(dir, formatFile), fmt.Appendln(nil, record.Format), 0o600)
}

func pebbleOptions(files vfs.FS, log *slog.Logger) *pebble.Options {
	opts := &pebble.Options{
		FS:     files,
		Logger: pebbleLog{log},
		// Named, so that a newer Pebble does not change the format unasked.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		CacheSize:          32 << 20,
		MemTableSize:       8 << 20,
	}
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	return opts
}

// pebbleLog sends Pebble's messages to ours.
type pebbleLog struct{ log *slog.Logger }

func (l pebbleLog) Infof(format string, args ...any) {
	l.log.Debug("pebble", "message", fmt.Sprintf(format, args...))
}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.log.Error("pebble", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return. In a commit it fails the store; anywhere else it ends
// the process.
func (l pebbleLog) Fatalf(format string, args ...any) { must(fmt.Errorf(format, args...)) }
