package git

import (
	"cmp"
	"context"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// An install is these settings of the clone, which its work trees share. It reaches
// git through a rule that other clients do not see: libgit2 and editors skip its
// include, and Git LFS passes over a key with "=" in it. Where git would not apply
// that rule, the label becomes the remote's push URL.
const (
	// aliasKey defines `git remote-leasefence`, so that it need not be on PATH.
	aliasKey = "alias.remote-leasefence"
	// includeKey brings in routeFile, which has the rule, from git 2.36 on.
	includeKey = "includeif.hasconfig:remote.*.url:**.path"
	routeFile  = "leasefence/route"
	// spellingsFile has the rules for a push URL that is set after the install.
	spellingsFile = routeFile + "-spellings"
	// hookSection is a pre-push hook, from git 2.54 on, for a push that no rule has caught.
	hookSection = "hook.leasefence."
	// replacedKey, in the remote's section, has the push URL that the user had set.
	replacedKey = "leasefencepushurl"
)

// HelperCommand is the subcommand that git runs as the remote helper.
const HelperCommand = "git-remote"

// hookScript stops a push only if the program says why, so that one to another remote needs no program.
const hookScript = `around() { case $2 in leasefence:*) return; esac; said=$(git remote-leasefence --around -- "$@" 2>/dev/null); ` +
	`[ -z "$said" ] || { printf '%s\n' "$said" >&2; return 1; }; }; around`

// earlierMark is the key by which an earlier install marked the remote's own section.
const earlierMark = "leasefence"

// label returns the push URL that Install set, or "".
func (r *Remote) label() string {
	addresses := r.settings[r.key("pushurl")]
	if i := slices.IndexFunc(addresses, isLabel); i >= 0 {
		return addresses[i]
	}
	return ""
}

// address is the push URL without a password, since git prints a helper's URL whole.
func (r *Remote) address() string {
	if u, err := url.Parse(r.pushURL); err == nil && u.User != nil && u.Scheme != "ssh" {
		u.User = nil
		return u.String()
	}
	return r.pushURL
}

// routed asks git whether a push to the remote would come to the helper.
func (r *Remote) routed(ctx context.Context) bool {
	if !r.wasRouted {
		addresses, _ := r.git.Run(ctx, "remote", "get-url", "--push", "--all", "--", r.name)
		r.wasRouted = isLabel(addresses) && !strings.Contains(addresses, "\n")
	}
	return r.wasRouted
}

// Installed reports whether plain git push goes through the guard.
func (r *Remote) Installed(ctx context.Context) (bool, error) {
	err := r.locate(ctx)
	return err == nil && r.settings.last(aliasKey) != "" && r.routed(ctx) && r.checksThisProject(), err
}

// broken says why git push cannot work as Install left it, or is empty.
func (r *Remote) broken(ctx context.Context) string {
	switch wanted, routed := r.settings.last(aliasKey) != "", r.routed(ctx); {
	case !wanted && !routed:
		return ""
	case !wanted:
		return "git's settings for it were changed"
	case !routed:
		return "plain `git push` goes around the guard: the remote's push URL has changed since the install, or this git is older than the one that made it"
	case !r.checksThisProject():
		return "plain `git push` is not checked against this project: a clone has one, which is that at its top or else the last one installed"
	}
	if _, err := r.git.Feed(ctx, "capabilities\n", strings.TrimPrefix(aliasKey, "alias."), r.name, labelPrefix); err != nil {
		return "git cannot start leasefence: " + r.quote(saidBy(err))
	}
	return ""
}

// Install makes plain git push to the remote go through the guard, in the clone and
// its work trees. Program is the shell's words that start leasefence. It is safe to
// repeat, and reports whether it changed anything.
func (r *Remote) Install(ctx context.Context, program string) (changed bool, err error) {
	if err := r.locate(ctx); err != nil {
		return false, err
	}
	noted, err := r.noteFolder()
	if err != nil {
		return false, err
	}
	changed, err = r.route(ctx, "!"+program+" "+HelperCommand)
	return changed || noted, err
}

// Repair points an install at the remote as it is now, and reports whether that changed
// anything. It does nothing in a clone that has none.
func (r *Remote) Repair(ctx context.Context) (changed bool, err error) {
	if err := r.locate(ctx); err != nil || r.settings.last(aliasKey) == "" {
		return false, err
	}
	return r.route(ctx, r.settings.last(aliasKey))
}

// Refresh is Repair for an install whose mark or label is out of date.
func (r *Remote) Refresh(ctx context.Context) {
	if label := r.label(); label != "" && label != labelPrefix+r.address() || r.settings[r.key(earlierMark)] != nil {
		// A config that cannot be written is no reason to stop a push.
		_, _ = r.Repair(ctx)
	}
}

// route leaves, after each of its changes, a config that pushes to the right place.
func (r *Remote) route(ctx context.Context, alias string) (changed bool, err error) {
	var steps [][]string
	for _, setting := range [][]string{
		{aliasKey, alias}, {"branch." + project.RemoteMark + r.named + ".remote", r.name},
		{hookSection + "command", hookScript}, {hookSection + "event", "pre-push"}, {r.key(earlierMark), ""},
	} {
		if r.settings.last(setting[0]) != setting[1] {
			steps = append(steps, gitcmd.Set(setting[0], setting[1]))
		}
	}
	label, had, fetched := labelPrefix+r.address(), r.settings[r.key("pushurl")], r.settings[r.key("url")][0]
	written, _ := os.ReadFile(filepath.Join(r.commonDir, routeFile))
	changed, err = len(steps) > 0, r.git.Configure(ctx, steps...)
	if err != nil || (r.label() == label || len(had) == 0 && string(written) == r.rules()[routeFile]) && r.routed(ctx) {
		return changed, err
	}
	r.wasRouted = false
	local, err := r.readSettings(ctx, "--local")
	if err == nil && !slices.Equal(local[r.key("pushurl")], had) {
		err = api.Invalidf("remote", "the push URL of %q is set outside this clone's own config, where it cannot be replaced: move it there", r.name)
	}
	if err != nil {
		return changed, err
	}
	// A push URL that only repeats the remote's URL gives way to the rule.
	own := r.ownPushURLs()
	hidden := (len(own) == 0 || own[0] == fetched) && r.include(ctx)
	steps = [][]string{gitcmd.Set(r.key(replacedKey), append(own, "")[0])}
	if hidden {
		steps = append(steps, []string{"--unset-all", r.key("pushurl")})
	}
	for key, values := range local {
		if strings.HasSuffix(key, ".pushinsteadof") && slices.Contains(values, r.label()) && r.label() != "" {
			steps = append(steps, []string{"--unset-all", key, anyLabel})
		}
	}
	if err = r.git.Configure(ctx, steps...); err == nil && (!hidden || !r.routed(ctx)) {
		// Git ignores the first for a push URL. Git LFS applies it, and so finds its server.
		err = r.git.Configure(ctx, []string{"--add", "url." + r.pushURL + ".pushinsteadof", label}, []string{"--replace-all", r.key("pushurl"), label})
		if err == nil {
			// The rules would bring the helper's own push to a URL back to it.
			r.remove(routeFile, spellingsFile)
		}
	}
	if err == nil {
		r.settings, err = r.readSettings(ctx)
	}
	return true, err
}

// include has git read the rules, and reports whether it does. It tries that first,
// since some settings make every git command fail beside such an include.
func (r *Remote) include(ctx context.Context) bool {
	// The rules may have the URL's password, and so are as private as the config.
	config, err := os.Stat(filepath.Join(r.commonDir, "config"))
	for file, rules := range r.rules() {
		if err != nil || writeFile(filepath.Join(r.commonDir, file), []byte(rules), config.Mode().Perm()) != nil {
			return false
		}
	}
	trial := r.git.With(includeKey + "=" + filepath.Join(r.commonDir, routeFile))
	if found, _ := trial.Run(ctx, "config", "--get-regexp", `^url\.leasefence:`); found == "" {
		return false
	}
	return slices.Contains(r.settings[includeKey], routeFile) || r.git.Configure(ctx, []string{"--add", includeKey, routeFile}) == nil
}

func writeFile(file string, data []byte, mode fs.FileMode) error {
	return cmp.Or(os.MkdirAll(filepath.Dir(file), 0o777), os.WriteFile(file, data, mode))
}

// remove deletes files of the clone's that nothing reads any more.
func (r *Remote) remove(files ...string) {
	for _, file := range files {
		_ = os.Remove(filepath.Join(r.commonDir, file))
	}
}

// Uninstall undoes Install for every remote of the clone, since one may have
// been renamed or removed since. It reports whether there was anything to undo.
func (r *Remote) Uninstall(ctx context.Context) (changed bool, err error) {
	if _, err := r.revParse(ctx); err != nil {
		return false, err
	}
	local, err := r.readSettings(ctx, "--local")
	if err != nil {
		return false, err
	}
	var restores, removals [][]string
	for key, values := range local {
		section, name := key[:strings.LastIndexByte(key, '.')+1], key[strings.LastIndexByte(key, '.')+1:]
		switch {
		case key == includeKey && slices.Contains(values, routeFile):
			restores = append(restores, []string{"--unset-all", key, "^" + routeFile + "$"})
		case name == replacedKey && (isLabel(local.last(section+"pushurl")) || local[section+"pushurl"] == nil && values[0] == local.last(section+"url")):
			restores = append(restores, []string{"--replace-all", section + "pushurl", values[0], anyLabel})
			fallthrough
		case key == aliasKey, section == hookSection, name == replacedKey, strings.HasPrefix(key, "remote.") && name == earlierMark,
			strings.HasPrefix(key, "branch."+project.RemoteMark) && local[section+"merge"] == nil:
			removals = append(removals, []string{"--unset-all", key})
		case (name == "pushurl" || name == "pushinsteadof") && slices.ContainsFunc(values, isLabel):
			removals = slices.Insert(removals, 0, []string{"--unset-all", key, anyLabel})
		}
	}
	if err := r.git.Configure(ctx, slices.Concat(restores, removals)...); err != nil {
		return false, err
	}
	r.pushURL, r.wasRouted = "", false
	r.remove(folderFile, routeFile, spellingsFile)
	return len(restores)+len(removals) > 0, nil
}
