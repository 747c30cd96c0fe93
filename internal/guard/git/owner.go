package git

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// How much of a fence and of a reflog is read to tell whose a commit is.
const (
	ownerSteps   = 1000
	ownerEntries = "--max-count=5000"
)

// owners tells whose commits are. Agents share an author's email and even a work
// tree, so it also goes by the clone's reflogs and by the branch's record.
type owners struct {
	*review
	emails []string
	// made has the identities of what this work tree committed, and first the identity
	// that a commit had before it was reworded. Logged is false with no reflog.
	made   map[string]bool
	first  map[string]string
	logged bool
	// been has each commit that this work tree has had checked out, by its SHA, and
	// versions has them by their origin.
	been     map[string]bool
	versions map[string][]change
	// unseen has the commits that this clone's branch never had, by their SHAs, and
	// amended those of them that do other work than any version that it did have.
	unseen, amended map[string]bool
	// brought has the step that first put a commit, or the one that it is a copy of, on
	// the branch. It is the zero Step for one that came with no lease.
	brought map[string]fenceref.Step
	// last has the time of each holder's last step.
	last map[string]time.Time
}

func (v *review) owners(ctx context.Context) *owners {
	if v.found != nil {
		return v.found
	}
	o := &owners{review: v, made: map[string]bool{}, first: map[string]string{}, amended: map[string]bool{}, brought: map[string]fenceref.Step{}}
	v.found, o.emails = o, []string{strings.ToLower(v.remote.email("AUTHOR"))}
	if o.emails[0] == "" && v.New != "" {
		// Git has no identity of its own under a front such as jj, whose new commits have one.
		for _, c := range v.changes(ctx, span([]string{v.New}, v.Old), "--max-count=1", "--not", "--remotes") {
			o.emails = append(o.emails, c.committer)
		}
	}
	if o.readReflog(ctx); v.record != nil && v.err == nil {
		o.readRecord(ctx)
	}
	return o
}

func (r *Remote) reflog(ctx context.Context, ref string) []change {
	return r.inquire().changes(ctx, "", "--walk-reflogs", ownerEntries, ref)
}

func (o *owners) readReflog(ctx context.Context) {
	var previous change
	o.been, o.versions = map[string]bool{}, map[string][]change{}
	for _, c := range slices.Backward(o.remote.reflog(ctx, "HEAD")) {
		action, _, _ := strings.Cut(c.reflog, ":")
		switch reworks := mentions(action, "(amend)", "(reword)", "(squash)", "(fixup)"); {
		case reworks && c.email == previous.email && c.authored == previous.authored:
			if _, known := o.first[c.identity]; !known {
				o.first[c.identity] = o.origin(previous)
			}
		case strings.HasPrefix(action, "commit") && action != "commit (cherry-pick)", action == "revert":
			o.made[c.identity] = true
		}
		previous, o.logged, o.first[c.wordless] = c, true, o.origin(c)
		if !o.been[c.SHA] {
			o.been[c.SHA], o.versions[o.origin(c)] = true, append(o.versions[o.origin(c)], c)
		}
	}
}

// branchLogs returns the reflogs of the remote-tracking branch, and of the local branch
// that is pushed or else the one of that name.
func (o *owners) branchLogs(ctx context.Context) (tracked, local []change) {
	r, ref := o.remote, o.Ref
	if source := r.sources[o.Ref]; source != "" && source != o.Ref {
		if full := r.inquire().ask(ctx, "", "rev-parse", "--symbolic-full-name", source); strings.HasPrefix(full, fenceref.Heads) {
			ref = full
		}
	}
	return r.reflog(ctx, r.tracking()+branchName(o.Ref)), r.reflog(ctx, ref)
}

// findUnseen goes by the local branch or, where none is left, by what this clone pushed.
func (o *owners) findUnseen(ctx context.Context, leaving []change) {
	tracked, had := o.branchLogs(ctx)
	tips := append(shasOf(tracked), o.Old)
	if len(had) == 0 {
		had = slices.DeleteFunc(tracked, func(c change) bool { return c.reflog != "update by push" })
	}
	if !o.logged && len(had) == 0 {
		return
	}
	o.unseen = setOf(o.changes(ctx, span(tips, append(shasOf(had), o.New)...)))
	for _, c := range leaving {
		if versions := o.versions[o.origin(c)]; o.isNewHere(c) && len(versions) > 0 {
			patches := o.patches(ctx, nil, pairsOf([]change{c}, versions)...)
			o.amended[c.SHA] = !slices.ContainsFunc(patches[1:], func(p patch) bool { return maps.Equal(p.net, patches[0].net) })
		}
	}
}

// readRecord gives each commit to the first step that reaches it.
func (o *owners) readRecord(ctx context.Context) {
	var steps []fenceref.Step
	if steps, o.err = o.record(ctx); len(steps) == 0 {
		return
	}
	var tips []string
	o.last = map[string]time.Time{}
	for _, step := range steps {
		tips, o.last[step.Holder] = append(tips, step.Old, step.New), step.At
	}
	open := map[string]change{}
	for _, c := range o.changes(ctx, span(tips), ownerEntries) {
		open[c.SHA] = c
	}
	for i, tip := range tips {
		var by fenceref.Step
		if i%2 == 1 && steps[i/2].Kind != fenceref.Seal {
			by = steps[i/2]
		}
		for todo := []string{tip}; len(todo) > 0; todo = todo[1:] {
			c, found := open[todo[0]]
			delete(open, todo[0])
			if _, known := o.brought[o.origin(c)]; found && !known {
				o.brought[o.origin(c)] = by
			}
			todo = append(todo, c.parents...)
		}
	}
}

func (o *owners) origin(c change) string {
	return cmp.Or(o.first[c.identity], o.first[c.wordless], c.identity)
}
func (o *owners) bringer(c change) fenceref.Step { return o.brought[o.origin(c)] }
func (o *owners) madeHere(c change) bool         { return o.made[o.origin(c)] }
func (o *owners) myEmail(c change) bool          { return slices.Contains(o.emails, c.email) }

// had reports whether this clone's branch once had a commit that is leaving it.
func (o *owners) had(c change) bool { return !o.unseen[c.SHA] }

// isNewHere reports whether neither this clone's branch nor this work tree ever had a commit.
func (o *owners) isNewHere(c change) bool { return !o.had(c) && !o.been[c.SHA] }

// pushedFromHere goes by the reflog for a step that names no work tree.
func (o *owners) pushedFromHere(c change) bool {
	step := o.bringer(c)
	return step.Holder != "" && (step.Tree == o.remote.tree() || step.Tree == "" && o.madeHere(c))
}

// mayDrop reports whether a commit is the pusher's own.
func (o *owners) mayDrop(c change) bool {
	switch step := o.bringer(c); {
	case o.amended[c.SHA]:
	case o.record == nil:
		return o.madeHere(c) || o.myEmail(c) && o.had(c)
	case step.Holder == "":
		return o.madeHere(c) || !o.logged && o.myEmail(c)
	case step.Holder == o.Holder, o.pushedFromHere(c) && o.Rival != nil && !o.Rival(step.Holder, o.last[step.Holder]):
		return o.madeHere(c) || o.myEmail(c)
	}
	return false
}

// mayUndo is mayDrop, but for a commit that this work tree only passed on.
func (o *owners) mayUndo(c change) bool {
	return o.mayDrop(c) && (o.madeHere(c) || len(o.made) == 0 || !o.pushedFromHere(c))
}

// surelyAnothers is false, on a guarded branch, for what may be the pusher's own
// from a second clone. On any other branch, it is true of what the pusher never had.
func (o *owners) surelyAnothers(c change) bool {
	if o.record == nil {
		return o.isNewHere(c)
	}
	return !o.myEmail(c) || o.pushedFromHere(c)
}

// record returns the reader of a branch's steps: its fence's, and then those in the
// clone's own journal, where the host took no step.
func (b *Branch) record(tip fenceref.Step) func(context.Context) ([]fenceref.Step, error) {
	return func(ctx context.Context) (steps []fenceref.Step, err error) {
		if tip.ID != "" {
			steps, err = fenceref.Walk(ctx, b.remote.git, tip.ID, ownerSteps)
		}
		slices.Reverse(steps)
		steps = append(steps, b.readJournal().Steps...)
		return slices.DeleteFunc(steps, func(s fenceref.Step) bool { return s.Ref != b.ref }), err
	}
}

// journalFile has the last pushes from this clone that moved no fence.
type journalFile struct {
	Version int             `json:"version"`
	Steps   []fenceref.Step `json:"steps"`
}

func (b *Branch) journalPath() string { return b.remote.tipPath(b.fenceRef) + ".pushes" }

func (b *Branch) readJournal() (journal journalFile) {
	data, err := os.ReadFile(b.journalPath())
	if err != nil || json.Unmarshal(data, &journal) != nil || journal.Version != tipVersion ||
		slices.ContainsFunc(journal.Steps, func(s fenceref.Step) bool { return !fenceref.IsSHA(s.Old) || !fenceref.IsSHA(s.New) }) {
		return journalFile{Version: tipVersion}
	}
	return journal
}

// journal notes a push that landed. Without the note its commits have no holder.
func (p *push) journal() {
	const kept = 200
	journal := p.readJournal()
	step := p.next(fenceref.Step{}, p.Fence, fenceref.Push, p.move())
	journal.Steps = append(journal.Steps[max(0, len(journal.Steps)-kept):], step.Brief())
	note(p.journalPath(), journal)
}
