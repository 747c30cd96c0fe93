package receive

import (
	"context"
	"os"
	"path/filepath"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// repository is a git folder that is being set up.
type repository struct {
	dir string
	git gitcmd.Git
}

// openRepository takes only the repository that dir itself is, and none above it.
func openRepository(ctx context.Context, dir string) (repository, error) {
	notRepository := api.Invalidf("DIR", "%s is not a git repository: name the remote's own folder, on its host", gitcmd.Redact(dir, dir))
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return repository{}, notRepository
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return repository{}, err
	}
	for _, candidate := range []string{filepath.Join(dir, ".git"), dir} {
		git := gitcmd.Git{Dir: dir, Options: []string{"--git-dir=" + candidate}}
		common, err := git.Run(ctx, "rev-parse", "--git-common-dir")
		if err == nil {
			return repository{dir: common, git: gitcmd.Git{Dir: common, Options: []string{"--git-dir=" + common}}}, nil
		}
		if !gitcmd.ExitedWith(err, 128) {
			return repository{}, err
		}
	}
	return repository{}, notRepository
}

// config returns a setting, or nil if it is unset.
func (r repository) config(ctx context.Context, args ...string) (*string, error) {
	value, err := r.git.Run(ctx, append([]string{"config"}, args...)...)
	if gitcmd.ExitedWith(err, 1) {
		return nil, nil
	}
	return &value, err
}

// set is gitcmd.Set, for which only nil is no value.
func set(key string, value *string) []string {
	if value == nil {
		return gitcmd.Set(key, "")
	}
	return []string{"--replace-all", key, *value}
}
