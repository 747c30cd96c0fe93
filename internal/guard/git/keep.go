package git

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// keptFor is how long what a take-over displaced stays reachable, at least.
const keptFor = 30 * 24 * time.Hour

// Displaced is what a take-over dropped or undid, and how to get it back.
type Displaced struct {
	// SHA is the branch before the push.
	SHA     string  `json:"sha"`
	Commits Commits `json:"commits"`
	// Ref keeps SHA reachable until Until. It is on the remote unless Local is set.
	Ref   string    `json:"ref"`
	Local bool      `json:"local,omitzero"`
	Until time.Time `json:"until"`
	// Restore is the command that brings it back as a local branch.
	Restore string `json:"restore"`
	// Dropped has every commit that left the branch.
	Dropped []string `json:"-"`
}

func (d Displaced) String() string { return d.summary() + "; restore them with: " + d.Restore }

func (d Displaced) summary() string {
	where := "on the remote"
	if d.Local {
		where = "in this clone only"
	}
	var shas []string
	for _, commit := range d.Commits.Newest {
		shas = append(shas, commit.SHA)
	}
	return fmt.Sprintf("The take-over displaced %s of others (newest first: %s). They are kept %s until %s",
		plural(d.Commits.Count, "commit"), strings.Join(shas, " "), where, d.Until.Format(time.DateOnly))
}

// keep makes what a take-over is about to displace reachable by a ref of ours, whose
// name starts with the day after which it may be pruned. It is in this clone, unless
// the remote is to have it and takes it.
func (r *Remote) keep(ctx context.Context, sha string, h harm, onRemote bool) (*Displaced, error) {
	d := &Displaced{SHA: sha, Commits: commitsOf(h.all(), shownHarm), Dropped: shasOf(h.dropped)}
	d.Until = time.Now().UTC().Add(keptFor).Truncate(24 * time.Hour)
	d.Ref = fenceref.KeptPrefix + d.Until.Format(time.DateOnly) + "-" + sha
	restored, from := "restored-"+short(sha), r.source()
	if from != r.name {
		from = r.address()
	}
	d.Restore = fmt.Sprintf("git fetch %s %s:%s", api.ShellQuote(from), d.Ref, restored)
	if d.Local = !onRemote || r.Pass(ctx, []Move{{Ref: d.Ref, New: sha}}, Options{}) != nil; !d.Local {
		return d, nil
	}
	d.Restore = "git branch " + restored + " " + sha
	updates := "update " + d.Ref + " " + sha + "\n"
	kept, _ := r.git.Run(ctx, "for-each-ref", "--format=%(refname)", fenceref.KeptPrefix)
	for ref := range strings.FieldsSeq(kept) {
		if expired(ref) {
			updates += "delete " + ref + "\n"
		}
	}
	if _, err := r.git.Feed(ctx, updates, "update-ref", "--stdin"); err != nil {
		return nil, fmt.Errorf("nothing was pushed, because what the take-over displaces could not be kept: %w", err)
	}
	return d, nil
}

// expired reports whether ref kept something, and need not any longer.
func expired(ref string) bool {
	name, kept := strings.CutPrefix(ref, fenceref.KeptPrefix)
	until, err := time.Parse(time.DateOnly, name[:min(len(name), len(time.DateOnly))])
	return kept && err == nil && time.Since(until) > 24*time.Hour
}
