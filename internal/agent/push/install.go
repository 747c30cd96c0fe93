package push

import (
	"context"
	"fmt"
	"os"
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
	return git.Of(p).Install(ctx, serviceDefaults(p.Getenv)+find+`exec "$lf"`)
}

// Ensure is for a clone that has a harness's committed hooks, but in which nobody has run
// an install, or whose remote has changed since.
func Ensure(ctx context.Context, p *project.Project) error {
	if len(p.Resources) == 0 {
		return nil
	}
	remote := git.Of(p)
	_, _ = remote.Repair(ctx)
	// With no such remote, there is nothing to fence.
	if fenced, err := remote.Installed(ctx); err != nil || fenced {
		return nil //nolint:nilerr // as above
	}
	program, err := os.Executable()
	if err == nil {
		_, err = Install(ctx, p, program)
	}
	return err
}

// Around is for a push to a remote that is about to go around the guard. If that is the
// project's remote, it mends the install and returns why the push must stop.
func Around(ctx context.Context, p *project.Project, remote string) string {
	if remote != p.Remote {
		return ""
	}
	refusal := fmt.Sprintf("leasefence: nothing was pushed, because a change to the URLs of %q would take this push around the guard. ", remote)
	if _, err := git.Of(p).Repair(ctx); err != nil {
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
