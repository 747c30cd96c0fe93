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

// step reads the commit that a fence ref points to, fetching it if need be.
// The fetch has no --depth, which would make the whole clone shallow.
func (r *Remote) step(ctx context.Context, fenceRef, id string) (fenceref.Step, error) {
	// Should git have pruned the commit, the push fails, and its next try has no list.
	if cached := r.cachedTip(fenceRef); cached.ID == id && cached.Depth > 1 && r.listed != nil {
		return cached, nil
	}
	tip, err := fenceref.Load(ctx, r.git, id)
	if err != nil && !errors.Is(err, fenceref.ErrFormat) {
		var flags []string
		if known := r.cachedTip(fenceRef).ID; known != "" && r.has(ctx, known) {
			flags = []string{"--negotiation-tip=" + known}
		}
		if err := r.Fetch(ctx, []string{id}, flags...); err != nil {
			return fenceref.Step{}, err
		}
		tip, err = fenceref.Load(ctx, r.git, id)
	}
	if err != nil {
		return fenceref.Step{}, fmt.Errorf("%s on the remote %q: %w", fenceRef, r.name, err)
	}
	r.cacheTip(fenceRef, tip)
	return tip, nil
}
