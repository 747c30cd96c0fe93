package git

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// A label is a URL for which git runs `git remote-leasefence`.
const (
	labelScheme = "leasefence://"
	labelPrefix = labelScheme + "push/to="
	// anyLabel also matches the form that an earlier install has left in a clone.
	anyLabel = "^leasefence:[:/]"
)

// webSchemes have labels of their own, such as leasefence://https=HOST/PATH. Git leaves
// a password out of its messages only if no slash comes before it.
var webSchemes = []string{"http", "https"}

func isLabel(address string) bool {
	return strings.HasPrefix(address, "leasefence::") || strings.HasPrefix(address, labelScheme)
}

// unlabel returns the URL that a label stands for. Any other URL stands for itself.
func unlabel(label string) string {
	for _, scheme := range webSchemes {
		if rest, found := strings.CutPrefix(label, labelScheme+scheme+"="); found {
			return scheme + "://" + rest
		}
	}
	return strings.TrimPrefix(strings.TrimPrefix(label, labelPrefix), "leasefence::")
}

// rules returns the config that sends the remote's pushes to the helper, by its files.
// Git has no such rule for a remote's name, so they match any URL that it may be given
// later. The longest match wins, which spares the other remotes that the clone has now.
func (r *Remote) rules() map[string]string {
	files := map[string]string{routeFile: "", spellingsFile: ""}
	rule := func(start, replacement string) {
		files[routeFile] += fmt.Sprintf("[url %s]\n\tpushInsteadOf = %s\n", configQuote(replacement), configQuote(start))
	}
	fetched := r.settings[r.key("url")][0]
	rule(fetched, labelPrefix+r.address())
	for _, start := range []string{"", "./", "../"} {
		rule(start, labelPrefix+start)
	}
	for _, scheme := range webSchemes {
		rule(scheme+"://", labelScheme+scheme+"=")
	}
	spared := []string{".", labelScheme}
	for key, urls := range r.settings {
		if strings.HasPrefix(key, "remote.") && strings.HasSuffix(key, ".url") {
			spared = append(spared, urls...)
		}
	}
	slices.Sort(spared)
	for _, address := range slices.Compact(spared) {
		if address != "" && !r.sameRepository(address, fetched) && !r.settings.rewrites(address) {
			rule(address, address)
		}
	}
	// For a push URL that is set later, git heeds only insteadOf, which fetches heed too.
	// So those rules leave out what a remote fetches from, and end when the URL changes.
	for _, start := range otherSpellings(fetched) {
		if !r.settings.rewrites(start+"t") && !slices.ContainsFunc(spared, func(address string) bool { return strings.HasPrefix(address, start) }) {
			files[spellingsFile] += fmt.Sprintf("[url %s]\n\tinsteadOf = %s\n", configQuote(labelPrefix+start), configQuote(start))
		}
	}
	condition := "hasconfig:remote.*.url:" + strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(fetched)
	files[routeFile] += fmt.Sprintf("[includeIf %s]\n\tpath = %s\n", configQuote(condition), path.Base(spellingsFile))
	return files
}

// otherSpellings returns the usual URLs of a repository. Each lacks its last letter,
// so that the rule of unrouted is longer.
func otherSpellings(address string) []string {
	host, dir := hostAndPath(address)
	dir = strings.TrimSuffix(path.Clean(dir), ".git") + ".gi"
	if host == "" {
		return []string{dir, "file://" + dir}
	}
	return []string{"git@" + host + ":" + dir[1:], "ssh://git@" + host + dir, "https://" + host + dir}
}

// unrouted returns a git that reaches the push URL itself, though a rule has that spelling.
func (r *Remote) unrouted() gitcmd.Git {
	for key, starts := range r.settings {
		if strings.HasPrefix(key, "url."+labelPrefix) && strings.HasSuffix(key, ".insteadof") && strings.HasPrefix(r.pushURL, starts[0]) {
			return r.git.With("url." + r.pushURL + ".insteadOf=" + r.pushURL)
		}
	}
	return r.git
}

// rewrites reports whether the user has a rule for an address, which one that spares
// it would hide.
func (s settings) rewrites(address string) bool {
	theirs := maps.Clone(s)
	delete(theirs, "url."+address+".pushinsteadof")
	fetched, _ := theirs.rewrite(address, "insteadof")
	pushed, _ := theirs.rewrite(address, "pushinsteadof")
	return fetched != address || pushed != address
}

// sameRepository reports whether two URLs differ only in the way there: by HTTPS or
// SSH, in the login, in ".git", or in the path to one folder.
func (r *Remote) sameRepository(a, b string) bool { return r.place(a) == r.place(b) }

func hostAndPath(address string) (host, dir string) {
	if u, err := url.Parse(address); err == nil && strings.Contains(address, "://") {
		return u.Host, u.Path
	} else if login, rest, found := strings.Cut(address, ":"); found && !strings.Contains(login, "/") {
		return login[strings.LastIndexByte(login, '@')+1:], "/" + rest
	}
	return "", address
}

func (r *Remote) place(address string) string {
	host, dir := hostAndPath(address)
	if host == "" {
		if !filepath.IsAbs(dir) {
			// Git starts from the top of the work tree, and follows links before "..".
			dir = cmp.Or(r.git.Dir, ".") + "/" + strings.Repeat("../", strings.Count(r.prefix, "/")) + dir
		}
		for _, ending := range []string{"/.git", "/objects/..", ".git"} {
			if folder, err := filepath.EvalSymlinks(strings.TrimRight(dir, "/") + ending); err == nil {
				return folder
			}
		}
	}
	return strings.ToLower(host) + ":" + strings.TrimSuffix(path.Clean(dir), ".git")
}

func configQuote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}
