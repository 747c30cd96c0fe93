package receive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// Uninstall takes the hooks off and puts back the settings that Install
// changed. It keeps the fences and the log of overrides. It reports whether
// there was anything to undo.
func Uninstall(ctx context.Context, dir string) (bool, error) {
	repo, err := openRepository(ctx, dir)
	if err != nil {
		return false, err
	}
	s, err := loadSettings(repo.dir)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return false, err
	}
	hooksPath, err := repo.config(ctx, "--local", hooksPathKey)
	if err != nil || missing && !isOurs(hooksPath) {
		return false, err
	}
	defer repo.keepOwners()()
	if missing {
		s.Replaced = map[string]*string{hooksPathKey: nil}
	}
	if !isOurs(hooksPath) {
		delete(s.Replaced, hooksPathKey)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Replaced)) {
		if err := repo.git.Configure(ctx, set(key, s.Replaced[key])); err != nil {
			return false, fmt.Errorf("restoring %s: %w", key, err)
		}
	}
	removeTickets(repo.dir, func(fs.FileInfo) bool { return true })
	if err := os.RemoveAll(filepath.Join(repo.dir, ownDir)); err != nil {
		return false, err
	}
	// The folder stays if the repository is also a checkout that pushes.
	_ = os.Remove(filepath.Join(repo.dir, filepath.Dir(ownDir)))
	return true, nil
}
