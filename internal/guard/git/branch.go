package git

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// Branch is the guard of one git: resource. Resource names compare case-folded
// and branch names do not, so `Fix` and `fix` share one lease and one fence,
// while each has its own expected SHA: a Version maps full ref names to SHAs.
type Branch struct {
	remote   *Remote
	resource api.Resource
	// ref is the branch as the resource spells it.
	ref      string
	fenceRef string
	// unfenced is why the remote took no fence, once a seal has found that out.
	unfenced string
	// uncut is set once the remote has refused a step with no parent.
	uncut bool
	// listed is the fence as Sealed found it, which spares Highest a read.
	listed fenceref.Step
}

var _ guard.Guard = (*Branch)(nil)

// Branch returns the guard of a branch. It runs nothing.
func (r *Remote) Branch(name string) (*Branch, error) {
	switch {
	case !validRefPart(name) || name == "HEAD" || name == "@":
		return nil, api.Invalidf("branch", "git does not allow %q as the name of a branch", name)
	case strings.HasPrefix(name, "refs/"):
		return nil, api.Invalidf("branch", "%q is a full ref: name the branch alone, as in %sfeat/x", name, fenceref.ResourcePrefix)
	}
	resource, err := api.ParseResource(fenceref.ResourcePrefix + name)
	if err != nil {
		return nil, api.Invalidf("branch", "%v", err)
	}
	return &Branch{remote: r, resource: resource, ref: fenceref.Heads + name, fenceRef: fenceref.Name(resource)}, nil
}

// Resource returns the name that the branch is leased by.
func (b *Branch) Resource() api.Resource { return b.resource }

// Ref returns the branch's full name.
func (b *Branch) Ref() string { return b.ref }

// validRefPart applies the rules of git check-ref-format, without its process.
func validRefPart(name string) bool {
	banned := func(r rune) bool { return r <= ' ' || r == 0x7f || strings.ContainsRune(`~^:?*[\`, r) }
	if strings.ContainsFunc(name, banned) || mentions(name, "..", "@{") || strings.HasSuffix(name, ".") {
		return false
	}
	for segment := range strings.SplitSeq(name, "/") {
		if segment == "" || segment[0] == '.' || strings.HasSuffix(segment, ".lock") {
			return false
		}
	}
	return true
}

// Local returns a local branch's guard and its SHA: that of the branch checked
// out if name is empty or HEAD. The SHA is resolved here once, so that what is
// checked is what is pushed. It is empty if there is no such local branch.
func (r *Remote) Local(ctx context.Context, name string) (*Branch, string, error) {
	if r.settings == nil {
		r.git.Prepare(ctx, listSettings...)
	}
	if name == "" || name == "HEAD" {
		return r.checkedOut(ctx)
	}
	branch, err := r.Branch(name)
	if err != nil {
		return nil, "", err
	}
	lines, err := r.revParse(ctx, "--verify", "--quiet", branch.ref)
	switch {
	case gitcmd.ExitedWith(err, 1):
		return branch, "", nil
	case err != nil:
		return nil, "", err
	}
	return branch, lines[len(lines)-1], nil
}

func (r *Remote) checkedOut(ctx context.Context) (*Branch, string, error) {
	lines, err := r.revParse(ctx, "HEAD", "--symbolic-full-name", "HEAD")
	switch {
	case err != nil && r.commonDir == "":
		return nil, "", err
	case err != nil || len(lines) != 2:
		return nil, "", api.Invalidf("branch", "the branch that is checked out has no commit yet")
	}
	name, ok := strings.CutPrefix(lines[1], fenceref.Heads)
	if !ok {
		return nil, "", api.Invalidf("branch", "HEAD is detached, so there is no current branch: name one")
	}
	branch, err := r.Branch(name)
	return branch, lines[0], err
}

// view is the remote at one moment.
type view struct {
	// heads has every branch that the resource names, by full ref.
	heads map[string]string
	// tip is the zero Step if there is no fence.
	tip fenceref.Step
}

// observe reads the branch and its fence from the remote. Other spellings of
// the branch are found only through the fence and through also.
func (b *Branch) observe(ctx context.Context, also ...string) (view, error) {
	wanted := append([]string{b.ref, b.fenceRef}, also...)
	for try := 1; ; try++ {
		refs, err := b.remote.list(ctx, wanted...)
		if err != nil {
			return view{}, err
		}
		seen, err := b.viewOf(ctx, refs)
		// Some hosts serve only what a ref points to now, and it may have moved.
		if try == 3 || err == nil && (seen.tip.ID == "" || slices.Contains(wanted, seen.tip.Ref)) {
			return seen, err
		}
		if err == nil {
			wanted = append(wanted, seen.tip.Ref)
		} else {
			b.remote.listed = nil
		}
	}
}

func (b *Branch) viewOf(ctx context.Context, refs map[string]string) (seen view, err error) {
	seen.heads = b.spellings(refs)
	if id := refs[b.fenceRef]; id != "" {
		seen.tip, err = b.remote.step(ctx, b.fenceRef, id)
	}
	return seen, err
}

// spellings picks the refs that share the branch's lease.
func (b *Branch) spellings(refs map[string]string) map[string]string {
	picked := map[string]string{}
	for ref, sha := range refs {
		// A remote may have thousands, and most can be told apart without folding.
		if plain(ref) && plain(b.ref) && !strings.EqualFold(ref, b.ref) {
			continue
		}
		if resource, ok := fenceref.ResourceOf(ref); ok && resource.Key == b.resource.Key {
			picked[ref] = sha
		}
	}
	return picked
}

func plain(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII })
}

// meant returns the ref that the resource most likely means: as it is spelled,
// unless only another spelling exists.
func (b *Branch) meant(heads map[string]string) string {
	if len(heads) == 0 || heads[b.ref] != "" {
		return b.ref
	}
	return slices.Min(slices.Collect(maps.Keys(heads)))
}

// Highest returns the token on the branch's fence.
func (b *Branch) Highest(ctx context.Context, namespace string) (api.Token, error) {
	tip := b.listed
	if tip.ID == "" {
		seen, err := b.observe(ctx)
		if err != nil {
			return 0, err
		}
		tip = seen.tip
	}
	if tip.ID == "" {
		pruned, err := b.remote.pruned(ctx, namespace)
		return pruned.Token(b.fenceRef), err
	}
	if tip.Namespace != namespace {
		return 0, nil
	}
	return tip.Token, nil
}

func branchName(ref string) string { return strings.TrimPrefix(ref, fenceref.Heads) }

// short abbreviates a SHA for a message.
func short(sha string) string {
	if sha == "" {
		return "absent"
	}
	return sha[:min(len(sha), 12)]
}
