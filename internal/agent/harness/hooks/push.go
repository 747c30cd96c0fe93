package hooks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/harness/shell"
	"github.com/leasefence/leasefence/internal/agent/project"
)

// refusePush says why a command's git pushes may not run, if so. It needs no
// service, so it holds in an outage too.
func (c *call) refusePush(effects shell.Effects) (string, error) {
	if effects.Incomplete && strings.Contains(c.tool.command, "push") {
		return "Leasefence refused this command: it is too long or too deeply nested to see what it pushes. " +
			"Push in a command of its own. " + pushInstead("BRANCH"), nil
	}
	for _, push := range effects.Pushes {
		if push.Force == "" {
			continue
		}
		branch := "BRANCH"
		if len(push.Branches) == 1 {
			branch = push.Branches[0]
		}
		return fmt.Sprintf("Leasefence refused this command: a git push with %s can destroy commits that another agent pushed. "+
			"Do not force it in another way. %s It pushes a rebase or an amend safely, and deletes a branch with --delete.",
			api.Printable(push.Force), pushInstead(branch)), nil
	}
	for _, push := range effects.Pushes {
		p, err := project.Find(existingFolder(cmp.Or(push.Dir, c.dir)))
		if err != nil {
			return "", err
		}
		if refusal := refuseRawPush(p, push); refusal != "" {
			return refusal, nil
		}
	}
	return "", nil
}

func refuseRawPush(p *project.Project, push shell.Push) string {
	for _, branch := range push.Branches {
		if r, err := project.BranchResource(branch); err == nil {
			if _, protected := p.Protecting(r); protected {
				return fmt.Sprintf("Leasefence refused this command: the branch %q is protected, and a plain git push goes around its fence. %s",
					branch, pushInstead(branch))
			}
		}
	}
	isBranch := func(r project.Resource) bool { _, ok := project.Branch(r.Resource); return ok }
	if push.Unknown && slices.ContainsFunc(p.Resources, isBranch) {
		return "Leasefence refused this command: it cannot see which branch this git push moves, and some branches are protected. " +
			"Write the branch's name out. For a protected one: " + pushInstead("BRANCH")
	}
	return ""
}

func pushInstead(branch string) string {
	return api.Printable(fmt.Sprintf("Use `leasefence push %s` (or the push_branch tool), after `leasefence acquire %s`.",
		api.ShellQuote(branch), api.ShellQuote("git:"+branch)))
}
