package git

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// settings are git's, with the values of each key in the order that git reads them.
type settings map[string][]string

var listSettings = []string{"config", "--null", "--list"}

func (r *Remote) readSettings(ctx context.Context, scope ...string) (settings, error) {
	listing, err := r.git.Run(ctx, slices.Concat(listSettings, scope)...)
	all := settings{}
	for entry := range strings.SplitSeq(listing, "\x00") {
		key, value, _ := strings.Cut(entry, "\n")
		all[key] = append(all[key], value)
	}
	return all, err
}

func (s settings) last(key string) string {
	if values := s[key]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// rewrite applies the url.BASE.insteadOf or pushInsteadOf with the longest match,
// but for an install's own.
func (s settings) rewrite(address, kind string) (rewritten string, matched bool) {
	rewritten, longest := address, -1
	for key, starts := range s {
		base, isURL := strings.CutPrefix(key, "url.")
		base, isKind := strings.CutSuffix(base, "."+kind)
		for _, start := range starts {
			if isURL && isKind && !isLabel(base) && len(start) > longest && strings.HasPrefix(address, start) {
				rewritten, longest = base+address[len(start):], len(start)
			}
		}
	}
	return rewritten, longest >= 0
}

// pushesTo returns where the user's rules send a push to an address.
func (s settings) pushesTo(address string) string {
	rewritten, matched := s.rewrite(address, "pushinsteadof")
	if !matched {
		rewritten, _ = s.rewrite(address, "insteadof")
	}
	return rewritten
}

func (r *Remote) key(name string) string { return "remote." + r.name + "." + name }

// tracking starts the remote-tracking branches.
func (r *Remote) tracking() string { return "refs/remotes/" + r.name + "/" }

// locate finds the repository's folder, and the remote's URLs as they would be
// without Install.
func (r *Remote) locate(ctx context.Context) (err error) {
	if r.pushURL != "" {
		return nil
	}
	if !validRefPart(r.name) || strings.HasPrefix(r.name, "-") || strings.Contains(r.name, "=") {
		return api.Invalidf("remote", "%q is not the name of a git remote", gitcmd.Redact(r.name, r.name))
	}
	if _, err := os.Lstat(filepath.Join(r.git.Dir, ".git")); err == nil && r.commonDir == "" {
		r.commonDir = project.CloneDir(r.git.Dir)
	}
	if r.commonDir == "" {
		if _, err := r.revParse(ctx); err != nil {
			return err
		}
	}
	if r.settings, err = r.readSettings(ctx); err != nil {
		return err
	}
	urls, explicit := r.settings[r.key("url")], r.ownPushURLs()
	switch {
	case len(urls) == 0 || urls[0] == "":
		return marked{api.Invalidf("remote", "this checkout has no remote %q: add it with `git remote add`, or set `remote` in the project file", r.name), ErrNoRemote}
	case len(explicit) > 1 || len(explicit) == 0 && len(urls) > 1:
		return api.Invalidf("remote", "%q pushes to several URLs, which no one atomic push can cover: set `remote` in the project file to a remote with one", r.name)
	}
	r.fetchURL, _ = r.settings.rewrite(urls[0], "insteadof")
	if r.pushURL = r.settings.pushesTo(urls[0]); len(explicit) == 1 {
		r.pushURL, _ = r.settings.rewrite(explicit[0], "insteadof")
	}
	return nil
}

// ownPushURLs returns the push URLs that the user gave the remote.
func (r *Remote) ownPushURLs() []string {
	own, replaced := slices.DeleteFunc(slices.Clone(r.settings[r.key("pushurl")]), isLabel), r.settings[r.key(replacedKey)]
	if r.label() != "" || len(own) == 0 && slices.Equal(replaced, r.settings[r.key("url")]) {
		return append(own, replaced...)
	}
	return own
}

// direct returns how to push without coming back through the remote helper.
// The remote is named if it can be, so that its own settings apply.
func (r *Remote) direct() (_ gitcmd.Git, destination string) {
	switch label, set := r.label(), len(r.settings[r.key("pushurl")]); {
	case set == 0 && r.settings[includeKey] != nil:
		return r.unrouted().With(r.key("pushurl") + "=" + r.pushURL), r.name
	case label == "":
		return r.unrouted(), r.name
	case strings.Contains(r.pushURL, "=") || set > 1:
		return r.git, r.pushURL
	default:
		return r.git.With("url." + r.pushURL + ".insteadOf=" + label), r.name
	}
}

// unnamed is the remote for a push to a URL.
const unnamed = "leasefence-unnamed"

// Reached returns the remote that git started the helper for, by the helper's two
// arguments, and whether that is r's repository. The install's rules match others too.
func (r *Remote) Reached(ctx context.Context, name, label string) (_ *Remote, same bool, err error) {
	err = r.locate(ctx)
	if name == r.name {
		return r, true, err
	}
	same = err == nil && (label == r.label() || !isLabel(label) || r.sameRepository(unlabel(label), r.address()))
	urls := r.settings["remote."+name+".url"]
	if len(urls) == 1 {
		return Open(r.git.Dir, name), same, nil
	}
	if len(urls) > 1 {
		// Git starts a helper for each URL of a remote that has several.
		name = label
	}
	switch address := unlabel(name); {
	case !same:
		r, err = Open(r.git.Dir, unnamed), nil
		r.git = r.git.With(r.key("url") + "=" + address)
	case r.settings[r.key("pushurl")] == nil && address != r.address():
		// The way and the login that the user gave may be the only ones that work.
		r.pushURL = r.settings.pushesTo(address)
	}
	return r, same, err
}

// trunk returns the remote's default branch as a full ref. A clone that does not know
// it goes by the usual names.
func (r *Remote) trunk(ctx context.Context) string {
	at := r.tracking()
	listing, _ := r.git.Run(ctx, "for-each-ref", "--format=%(if)%(symref)%(then)%(symref)%(else)%(refname)%(end)", at+"HEAD", at+"main", at+"master")
	first, _, _ := strings.Cut(listing, "\n")
	if name, known := strings.CutPrefix(first, at); known {
		return fenceref.Heads + name
	}
	return ""
}

// email returns the address that git gives a new commit's AUTHOR or COMMITTER.
func (r *Remote) email(role string) string {
	return cmp.Or(os.Getenv("GIT_"+role+"_EMAIL"), r.settings.last(strings.ToLower(role)+".email"), r.settings.last("user.email"), os.Getenv("EMAIL"))
}
