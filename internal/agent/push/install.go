package push

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git"
)

// Install fences plain git push to the project's remote, in this clone and its
// work trees. Program is the absolute path of leasefence. It is safe to repeat,
// and reports whether it changed anything. The error is git.ErrNoRemote if there
// is no repository or no such remote.
func Install(ctx context.Context, p *project.Project, program string) (changed bool, err error) {
	// The stored path is absent in a container, and once the program has moved.
	find := "lf=" + api.ShellQuote(filepath.ToSlash(program)) + `; [ -x "$lf" ] || lf=$(command -v leasefence) || ` +
		`{ echo "leasefence fences pushes from this clone, but is not at its old path or on PATH: put it on PATH, and push again" >&2; exit 1; }; `
	return git.Of(p).Install(ctx, serviceDefaults(p.Getenv)+find+`exec "$lf"`, p.NamedRemote)
}

// Repair restores an install that a change to the remote has undone, and reports
// whether there was one. It does nothing in a clone with no install.
func Repair(ctx context.Context, p *project.Project) (repaired bool, err error) {
	return git.Of(p).Repair(ctx, p.NamedRemote)
}

// Around is for a push to a remote that is about to go around the guard. If that is the
// project's remote, it mends the install and returns why the push must stop.
func Around(ctx context.Context, p *project.Project, remote string) string {
	if remote != p.Remote {
		return ""
	}
	refusal := fmt.Sprintf("leasefence: nothing was pushed, because a change to the URLs of %q would take this push around the guard. ", remote)
	if _, err := Repair(ctx, p); err != nil {
		return refusal + err.Error()
	}
	return refusal + "The install now follows that change: push again."
}

// serviceDefaults returns the shell's words that give a push from an editor,
// which lacks the shell's variables, the service that the install saw. Secrets
// and the holder's name stay out of git's config.
func serviceDefaults(getenv func(string) string) string {
	var exports []string
	for _, name := range []string{"URL", "NAMESPACE", "CONFIG", "STATE_DIR", "CA_FILE"} {
		variable := "LEASEFENCE_" + name
		value := getenv(variable)
		if value == "" || name == "URL" && strings.Contains(value, "@") {
			continue
		}
		present := ""
		if absolute, err := filepath.Abs(value); err == nil && name != "URL" && name != "NAMESPACE" {
			// A container lacks the paths of its host.
			if value = absolute; name == "STATE_DIR" {
				absolute = filepath.Dir(absolute)
			}
			present = "[ -e " + api.ShellQuote(absolute) + " ] && "
		}
		exports = append(exports, present+variable+"=${"+variable+":-"+api.ShellQuote(value)+"} && export "+variable+"; ")
	}
	if exports == nil {
		return ""
	}
	return `[ -n "$LEASEFENCE_URL$LEASEFENCE_CONFIG" ] || { ` + strings.Join(exports, "") + "}; "
}

// Uninstall restores git's config, and reports whether there was an install.
func Uninstall(ctx context.Context, p *project.Project) (changed bool, err error) {
	return git.Of(p).Uninstall(ctx)
}

// Installed reports whether plain git push to the project's remote is fenced.
func Installed(ctx context.Context, p *project.Project) (bool, error) {
	return git.Of(p).Installed(ctx)
}
