package git

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// How much of a long list a reading shows.
const (
	shownCommits = 10
	shownFiles   = 20
)

// State is the Facts of a branch's reading.
type State struct {
	Remote string `json:"remote"`
	// Branches has one entry, or one for each branch whose name differs only in case.
	Branches []BranchState `json:"branches"`
	// Fence is nil if the remote has none for this branch.
	Fence *FenceState `json:"fence,omitzero"`
	// Weaker is set if sealing found that the host takes no fence.
	Weaker string `json:"weaker,omitzero"`
}

// FenceState is the newest lease that the remote knows of.
type FenceState struct {
	Namespace string    `json:"namespace"`
	Holder    string    `json:"holder"`
	Token     api.Token `json:"token"`
	At        time.Time `json:"at"`
}

// BranchState is a branch on the remote, set beside this checkout.
type BranchState struct {
	Name string `json:"name"`
	// SHA is empty if the remote has no such branch.
	SHA string `json:"sha"`
	// Moved is set if the branch is not as it was last read, which was Was.
	Moved bool   `json:"moved"`
	Was   string `json:"was,omitzero"`
	// Rewritten is set if the branch no longer contains Was.
	Rewritten bool `json:"rewritten,omitzero"`
	// Lacking is the remote's commits that are not on the local branch, or on
	// HEAD if there is none. Unpushed counts the local branch's that the remote lacks.
	Lacking  Commits `json:"lacking"`
	Unpushed int     `json:"unpushed"`
	// Gained is the commits since Was, if the checkout has them all, as after a
	// pull or in a linked work tree.
	Gained Commits `json:"gained,omitzero"`
	// Files is what Lacking changed, or else Gained.
	Files Files `json:"files"`
}

// Read reports the branch on the remote: the commits that this checkout lacks
// and the files that they changed. It fetches them, and moves no ref.
func (b *Branch) Read(ctx context.Context, since guard.Version) (guard.Reading, error) {
	if err := b.remote.locate(ctx); err != nil {
		return guard.Reading{}, err
	}
	tracking := b.remote.tracking()
	locals, err := b.remote.git.Run(ctx, "for-each-ref", "--format=%(objectname) %(refname)", fenceref.Heads, tracking)
	if err != nil {
		return guard.Reading{}, err
	}
	local, known := b.spellings(gitcmd.Refs(locals)), b.spellings(gitcmd.Refs(strings.ReplaceAll(locals, " "+tracking, " "+fenceref.Heads)))
	maps.Copy(known, b.spellings(since))
	seen, err := b.observe(ctx, slices.Collect(maps.Keys(known))...)
	if err != nil {
		return guard.Reading{}, err
	}
	version := guard.Version(maps.Clone(seen.heads))
	for ref, sha := range b.spellings(since) {
		if sha != "" {
			version[ref] = seen.heads[ref]
		}
	}
	if len(version) == 0 {
		version[b.meant(local)] = ""
	}

	state, q := State{Remote: b.remote.name}, b.remote.inquire()
	if tip := seen.tip; tip.ID != "" {
		state.Fence = &FenceState{Namespace: tip.Namespace, Holder: tip.Holder, Token: tip.Token, At: tip.At}
	}
	if b.unfenced != "" {
		state.Weaker = weaker(b.unfenced)
	}
	for _, ref := range slices.Sorted(maps.Keys(version)) {
		branch := BranchState{Name: branchName(ref), SHA: version[ref]}
		if branch.Moved = len(since) > 0 && since[ref] != branch.SHA; branch.Moved {
			branch.Was = since[ref]
		}
		q.compare(ctx, &branch, local[ref])
		state.Branches = append(state.Branches, branch)
	}
	return guard.Reading{Version: version, Lines: state.lines(), Facts: state}, q.err
}

// compare fills in how the remote's branch differs from the local one.
func (q *inquiry) compare(ctx context.Context, branch *BranchState, local string) {
	if branch.SHA == "" || (branch.SHA == local && !branch.Moved) {
		return
	}
	q.obtain(ctx, branch.SHA)
	base := local
	if local == "" {
		// A checkout with no commit has no HEAD, and so lacks everything.
		base, _ = q.remote.git.Run(ctx, "rev-parse", "--verify", "--quiet", "HEAD")
	} else {
		branch.Unpushed = q.commits(ctx, local, []string{branch.SHA}, 0).Count
	}
	branch.Lacking = q.commits(ctx, branch.SHA, []string{base}, shownCommits)
	// The commit last read may have been pruned since.
	if branch.Was != "" && q.remote.has(ctx, branch.Was) {
		if branch.Rewritten = !q.contains(ctx, branch.SHA, branch.Was); branch.Lacking.Count == 0 {
			base = branch.Was
			branch.Gained = q.commits(ctx, branch.SHA, []string{base}, shownCommits)
		}
	}
	if branch.Lacking.Count+branch.Gained.Count > 0 {
		branch.Files = q.files(ctx, base, branch.SHA, shownFiles)
	}
}

func (s State) lines() []string {
	var lines []string
	if len(s.Branches) > 1 {
		lines = append(lines, "These branches differ only in case or accent encoding, so one lease covers them all.")
	}
	for _, branch := range s.Branches {
		lines = append(lines, branch.lines(api.Printable(s.Remote))...)
	}
	if s.Fence != nil {
		lines = append(lines, fmt.Sprintf("Its fence is at token %d, of %q.", s.Fence.Token, api.Clip(s.Fence.Holder, 256)))
	}
	if s.Weaker != "" {
		lines = append(lines, s.Weaker)
	}
	return lines
}

func (b BranchState) lines(remote string) []string {
	headline := fmt.Sprintf("Branch %q on %s is at %s", b.Name, remote, short(b.SHA))
	switch {
	case b.SHA == "" && b.Moved:
		return []string{fmt.Sprintf("Branch %q was deleted on %s; it was at %s when you last read it.", b.Name, remote, short(b.Was))}
	case b.SHA == "":
		return []string{fmt.Sprintf("Branch %q does not exist on %s.", b.Name, remote)}
	case b.Rewritten:
		headline += fmt.Sprintf("; it was rewritten, and no longer contains %s, which you last read", short(b.Was))
	case b.Moved:
		headline += fmt.Sprintf("; it was %s when you last read it", short(b.Was))
	}
	lines := []string{headline + "."}
	switch {
	case b.Lacking.Count > 0:
		lines = append(lines, b.Lacking.lines("It has %s that this checkout lacks, now fetched (`git show SHA`):")...)
	case b.Gained.Count > 0:
		lines = append(lines, b.Gained.lines("It has gained %s, which this checkout has:")...)
	default:
		lines = append(lines, "This checkout has all of its commits.")
	}
	if b.Files.Count > 0 {
		lines = append(lines, fmt.Sprintf("They changed %s:", plural(b.Files.Count, "file")))
		for _, file := range b.Files.First {
			lines = append(lines, fmt.Sprintf("  %s %q", file.Change, api.Clip(file.Path, 200)))
		}
		lines = append(lines, more(b.Files.Count-len(b.Files.First))...)
	}
	if b.Unpushed > 0 {
		lines = append(lines, fmt.Sprintf("The local branch has %s that the remote's lacks.", plural(b.Unpushed, "commit")))
	}
	return lines
}

func (c Commits) lines(heading string) []string {
	lines := []string{fmt.Sprintf(heading, plural(c.Count, "commit"))}
	for _, commit := range c.Newest {
		lines = append(lines, fmt.Sprintf("  %s at %s", commit, commit.At.Format(time.RFC3339)))
	}
	return append(lines, more(c.Count-len(c.Newest))...)
}

func more(n int) []string {
	if n == 0 {
		return nil
	}
	return []string{fmt.Sprintf("  and %d more", n)}
}
