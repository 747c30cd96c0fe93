package git

import (
	"context"
	"fmt"
	"strings"
)

// checkDropped refuses a push that would take from the branch a commit that the
// holder never had. A fresh lease does not make an old checkout current.
func (p *push) checkDropped(ctx context.Context) error {
	if p.expected == "" || p.expected == p.SHA {
		return nil
	}
	if err := p.remote.obtain(ctx, p.expected); err != nil {
		return err
	}
	if forward, err := p.remote.contains(ctx, p.SHA, p.expected); forward || err != nil {
		return err
	}
	had, err := p.had(ctx)
	if err != nil {
		return err
	}
	const shown = 3
	dropped, err := p.remote.commits(ctx, p.expected, append(had, p.SHA), shown)
	if err != nil || dropped.Count == 0 {
		return err
	}
	var names []string
	for _, commit := range dropped.Newest {
		names = append(names, commit.String())
	}
	if dropped.Count > shown {
		names = append(names, fmt.Sprintf("and %d more", dropped.Count-shown))
	}
	facts := []string{fmt.Sprintf("It would drop %s that this checkout has never had: %s. Nothing was pushed.",
		plural(dropped.Count, "commit"), strings.Join(names, "; "))}
	if shallow, _ := p.remote.git.Run(ctx, "rev-parse", "--is-shallow-repository"); shallow == "true" {
		facts = append(facts, "This clone is shallow: if they are in history that it lacks, `git fetch --unshallow` will show that.")
	}
	return p.changed(facts...)
}

// had lists where this work tree's HEAD and the local branch have been.
func (p *push) had(ctx context.Context) ([]string, error) {
	var shas []string
	for _, ref := range []string{"HEAD", p.ref} {
		tip, err := p.remote.resolve(ctx, ref)
		if err != nil {
			return nil, err
		}
		if tip == "" {
			continue
		}
		reflog, err := p.remote.git.Run(ctx, "log", "--walk-reflogs", "--no-show-signature", "--encoding=UTF-8", "--format=%H %gs", ref, "--")
		if err != nil {
			return nil, err
		}
		if reflog == "" {
			shas = append(shas, tip)
		}
		for line := range strings.Lines(reflog) {
			if sha, entry, _ := strings.Cut(line, " "); !inPassing(entry) {
				shas = append(shas, sha)
			}
		}
	}
	return shas, nil
}

// inPassing reports whether a reflog entry is a fetch or a stage of a rebase. A
// rebase that was aborted or is stuck on a conflict has taken nothing in, and
// one that finished has an entry of its own.
func inPassing(entry string) bool {
	action, _, _ := strings.Cut(entry, ": ")
	rebasing := (strings.HasPrefix(action, "rebase") || strings.HasPrefix(action, "pull")) && strings.HasSuffix(action, ")")
	return strings.HasPrefix(action, "fetch") || rebasing && !mentions(action, "(finish)", "(abort)")
}
