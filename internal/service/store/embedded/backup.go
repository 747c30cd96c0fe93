package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/renameio/v2/maybe"
)

// Backup makes a consistent copy of the running store in a new folder under the
// data folder, and returns its absolute path. The copy is itself a data folder.
func (s *Store) Backup(ctx context.Context) (string, error) {
	if err := s.Ready(ctx); err != nil {
		return "", err
	}
	parent, err := filepath.Abs(filepath.Join(s.dir, backupsDir))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	// It gets its real name only when it is whole.
	partial, err := os.MkdirTemp(parent, "partial-")
	if err != nil {
		return "", err
	}
	whole := filepath.Join(parent, s.opts.Now().UTC().Format("20060102T150405.000Z"))
	if err := s.copyTo(partial, whole); err != nil {
		return "", errors.Join(fmt.Errorf("making the backup: %w", err), os.RemoveAll(partial))
	}
	return whole, nil
}

func (s *Store) copyTo(partial, whole string) error {
	const note = "When this folder is first served, every lease in it ends as reset. Do not remove this file.\n"
	if err := maybe.WriteFile(filepath.Join(partial, backupMark), []byte(note), 0o600); err != nil {
		return err
	}
	if err := writeFormat(partial); err != nil {
		return err
	}
	if err := s.db.Checkpoint(filepath.Join(partial, pebbleDir), pebble.WithFlushedWAL()); err != nil {
		return err
	}
	return os.Rename(partial, whole)
}
