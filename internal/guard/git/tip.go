package git

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"

	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

const tipVersion = 1

// tipFile caches the last step seen on a fence, which saves a push its read of
// the remote and a fetch the steps that are here already. It is no ref, so that
// `git log --all` and `git push --mirror` do not meet it. Linked work trees
// share it, and it may be stale or lost: the remote checks every use of it.
type tipFile struct {
	Version int           `json:"version"`
	ID      string        `json:"id"`
	Step    fenceref.Step `json:"step"`
}

func (r *Remote) tipPath(fenceRef string) string {
	return filepath.Join(r.commonDir, "leasefence", "tips", url.QueryEscape(r.name)+"-"+path.Base(fenceRef))
}

// cachedTip returns the zero Step if the cache has nothing that it can read.
func (r *Remote) cachedTip(fenceRef string) fenceref.Step {
	var cached tipFile
	data, err := os.ReadFile(r.tipPath(fenceRef))
	if err != nil || json.Unmarshal(data, &cached) != nil || cached.Version != tipVersion || !fenceref.IsSHA(cached.ID) {
		return fenceref.Step{}
	}
	cached.Step.ID = cached.ID
	return cached.Step
}

func (r *Remote) cacheTip(fenceRef string, tip fenceref.Step) {
	note(r.tipPath(fenceRef), tipFile{tipVersion, tip.ID, tip})
}

// note writes a file that may be lost.
func note(file string, value any) {
	data, _ := json.Marshal(value)
	_ = writeFile(file, data, 0o666)
}

// step reads the commit that a fence ref points to.
func (r *Remote) step(ctx context.Context, fenceRef, id string) (fenceref.Step, error) {
	// Should git have pruned the commit, the push fails, and its next try has no list.
	cached := r.cachedTip(fenceRef)
	if cached.ID == id && cached.Depth > 1 && r.listed != nil {
		return cached, nil
	}
	tips, err := r.steps(ctx, []string{id}, cached.ID)
	if err != nil {
		return fenceref.Step{}, fmt.Errorf("%s on the remote %q: %w", fenceRef, r.name, err)
	}
	r.cacheTip(fenceRef, tips[0])
	return tips[0], nil
}

// steps reads commits of the remote's, fetching them if need be. Known, if set, is one
// before them. The fetch has no --depth, which would make the whole clone shallow.
func (r *Remote) steps(ctx context.Context, ids []string, known string) ([]fenceref.Step, error) {
	steps, err := fenceref.LoadAll(ctx, r.git, ids)
	if err == nil || errors.Is(err, fenceref.ErrFormat) {
		return steps, err
	}
	var flags []string
	if known != "" && r.has(ctx, known) {
		flags = []string{"--negotiation-tip=" + known}
	}
	if err := r.Fetch(ctx, ids, flags...); err != nil {
		return nil, err
	}
	return fenceref.LoadAll(ctx, r.git, ids)
}
