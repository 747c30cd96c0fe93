package receive

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

const hooksPathKey = "core.hooksPath"

// Options is what to install.
type Options struct {
	// Branches are patterns. With none, an install keeps those that it finds, or
	// guards every branch.
	Branches []string
	// Command is the program and first arguments that reach Run.
	Command []string
	// NewAdminKey replaces the admin key of an earlier install.
	NewAdminKey bool
}

// Installed describes the hooks of a repository.
type Installed struct {
	GitDir   string   `json:"git_dir"`
	Branches []string `json:"branches"`
	// AdminKey is set only when it is new. The repository keeps just its digest.
	AdminKey    string `json:"admin_key,omitzero"`
	OverrideLog string `json:"override_log"`
}

// Install puts the hooks on the repository in dir, or brings them up to date.
func Install(ctx context.Context, dir string, options Options) (Installed, error) {
	var branches []string
	for _, raw := range options.Branches {
		pattern, err := parsePattern(raw)
		if err != nil {
			return Installed{}, err
		}
		branches = append(branches, pattern)
	}
	repo, err := openRepository(ctx, dir)
	if err != nil {
		return Installed{}, err
	}
	s, err := loadSettings(repo.dir)
	if errors.Is(err, fs.ErrNotExist) {
		s, err = settings{Version: formatVersion, Branches: []string{"*"}}, nil
	}
	if err != nil {
		return Installed{}, err
	}
	if branches != nil {
		s.Branches = slices.Compact(slices.Sorted(slices.Values(branches)))
	}
	installed := Installed{GitDir: repo.dir, Branches: s.Branches, OverrideLog: filepath.Join(repo.dir, overrideLog)}
	if s.AdminDigest == "" || options.NewAdminKey {
		installed.AdminKey = rand.Text()
		s.AdminDigest = digest(installed.AdminKey)
	}
	defer repo.keepOwners()()
	steps, err := repo.plan(ctx, &s)
	if err == nil {
		err = repo.writeFiles(s, options.Command)
	}
	if err != nil {
		return Installed{}, err
	}
	return installed, repo.git.Configure(ctx, steps...)
}

func digest(secret string) string { return guard.Fence{Secret: secret}.Digest() }

// plan returns the changes to git's settings that the hooks need, and notes in s what
// they replace. The hooks go live last, when all that they need is there.
func (r repository) plan(ctx context.Context, s *settings) ([][]string, error) {
	// A relative path survives a move, but git reads it from the work tree if
	// there is one.
	hooks := hooksDir
	bare, err := r.config(ctx, "--type=bool", "core.bare")
	if bare == nil || *bare != "true" {
		hooks = filepath.Join(r.dir, hooksDir)
	}
	steps := [][]string{gitcmd.Set("receive.advertisePushOptions", "true"), gitcmd.Set("receive.advertiseAtomic", "true"), gitcmd.Set(hooksPathKey, hooks)}
	if s.Replaced == nil {
		s.Replaced = map[string]*string{}
	}
	for _, step := range steps {
		key := step[1]
		value, unread := r.config(ctx, "--local", key)
		if _, noted := s.Replaced[key]; key == hooksPathKey && !isOurs(value) || key != hooksPathKey && !noted {
			s.Replaced[key] = value
		}
		err = cmp.Or(err, unread)
	}
	own, unread := r.config(ctx, "--type=path", hooksPathKey)
	if !isOurs(own) {
		s.OwnHooks = *cmp.Or(own, new(""))
	}
	return steps, cmp.Or(err, unread)
}

func isOurs(hooksPath *string) bool {
	return hooksPath != nil && strings.HasSuffix("/"+filepath.ToSlash(*hooksPath), "/"+hooksDir)
}

func (r repository) writeFiles(s settings, command []string) error {
	hooks, err := scripts(r.dir, s, command)
	if err != nil {
		return err
	}
	// Whatever the umask, every pusher must be able to run the hooks: git skips
	// one that it cannot see.
	for _, dir := range []string{filepath.Dir(ownDir), ownDir, hooksDir} {
		dir = filepath.Join(r.dir, dir)
		if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
			continue
		} else if err := cmp.Or(err, os.Chmod(dir, 0o755)); err != nil {
			return err
		}
	}
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	if err := replaceFile(filepath.Join(r.dir, settingsFile), append(data, '\n'), 0o644); err != nil {
		return err
	}
	for name, script := range hooks {
		if err := replaceFile(filepath.Join(r.dir, hooksDir, name), []byte(script), 0o755); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(filepath.Join(r.dir, hooksDir))
	for _, entry := range entries {
		if hooks[entry.Name()] == "" {
			err = errors.Join(err, os.Remove(filepath.Join(r.dir, hooksDir, entry.Name())))
		}
	}
	return err
}

// replaceFile writes a file so that a push under way sees the old or the new.
func replaceFile(path string, data []byte, mode fs.FileMode) error {
	return cmp.Or(maybe.WriteFile(path, data, mode), os.Chmod(path, mode))
}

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
