package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/database"
	"github.com/leasefence/leasefence/internal/guard/file"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/guard/git/receive"
)

const (
	installHarness = "leasefence install HARNESS"

	// The guarantees that no guard names itself.
	guaranteeTriggers = "triggers"
	guaranteeFileLock = "file_lock"
)

func examineRemote(ctx context.Context, a *agent.Agent) []Check {
	branches := slices.DeleteFunc(slices.Clone(a.Project.Resources), func(r project.Resource) bool { return !isBranch(r) })
	d, err := git.Of(a.Project).Diagnose(ctx)
	switch {
	case errors.Is(err, git.ErrNoRemote) && len(branches) == 0:
		return []Check{finding(OK, "remote", a.Project.Remote, "there is none, and no branch is protected")}
	case err != nil:
		return []Check{failed("remote", a.Project.Remote, err)}
	}
	remote := Check{Status: OK, Area: "remote", Subject: d.Remote, Guarantee: string(d.Guarantee), Detail: d.Summary, Command: d.Strengthen}
	if d.Guarantee == git.GuaranteeSHA {
		remote.Status = Warn
	}
	if !d.Confirmed {
		remote.Detail += " Only the first lease on a branch will confirm this."
	}
	checks := []Check{remote, examinePush(d)}
	for _, r := range branches {
		checks = append(checks, examineBranch(r, d))
	}
	return checks
}

func examinePush(d git.Diagnosis) Check {
	const install = "leasefence install git"
	switch {
	case d.Broken != "":
		return finding(Fail, "push", d.Remote, "%s", d.Broken).with(install)
	case d.Installed:
		return finding(OK, "push", d.Remote, "plain `git push` uses the guard in this clone")
	}
	return finding(OK, "push", d.Remote, "only `leasefence push` uses the guard in this clone").with(install)
}

func isBranch(r project.Resource) bool {
	_, ok := project.Branch(r.Resource)
	return ok
}

// examineBranch tells apart the branches that a remote's hooks guard from those
// that they leave out. An entry stands for a branch and for all below it.
func examineBranch(r project.Resource, d git.Diagnosis) Check {
	name, _ := project.Branch(r.Resource)
	check := finding(OK, "branch", r.Name, "as its remote")
	check.Guarantee = string(d.Guarantee)
	switch {
	case d.Guarantee == git.GuaranteeSHA:
		check.Status = Warn
	case d.Guarantee != git.GuaranteeHooks, receive.Guards(d.Guarded, name):
	case receive.Guards(d.Guarded, name+"/*"):
		check.Detail = fmt.Sprintf("for the branches under %q", name+"/")
	default:
		check.Status, check.Guarantee = Warn, string(git.GuaranteeFence)
		check.Detail = "the remote's hooks do not cover all of it, so a push that does not use the guard goes around the fence"
		check.Command = "leasefence install git-server DIR"
		for _, pattern := range append(slices.Clip(d.Guarded), name) {
			check.Command += " --branch " + api.ShellQuote(pattern)
		}
	}
	return check
}

func examineDatabase(ctx context.Context, a *agent.Agent, r project.Resource) []Check {
	var d database.Diagnosis
	db, err := database.Named(a.Project, r.Name)
	if err == nil {
		d, err = db.Diagnose(ctx)
	}
	if err != nil {
		return []Check{failed("database", r.Name, err)}
	}
	check := finding(OK, "database", r.Name, "%s. %s", d.Database, d.Summary).with(d.Strengthen)
	if check.Guarantee = string(d.Guarantee); d.Triggers {
		check.Guarantee = guaranteeTriggers
	}
	checks := []Check{check}
	for _, problem := range d.Problems {
		checks = append(checks, finding(Fail, "database", r.Name, "%s", problem))
	}
	for _, warning := range d.Warnings {
		checks = append(checks, finding(Warn, "database", r.Name, "%s", warning))
	}
	if namespace := a.Service.Namespace(); d.Fence.Token != 0 && d.Fence.Namespace != namespace {
		checks = append(checks, finding(Fail, "database", r.Name, "it is fenced in the namespace %q, and will refuse every token of %q", d.Fence.Namespace, namespace))
	}
	return checks
}

func examineFiles(ctx context.Context, a *agent.Agent, hooked bool) (checks []Check) {
	if _, err := (file.Guard{Root: a.Project.Root}).Highest(ctx, a.Service.Namespace()); err != nil {
		return []Check{failed("file", "", err)}
	}
	for _, r := range a.Project.Resources {
		if isBranch(r) || r.Database != nil {
			continue
		}
		const guarded = "`leasefence write` checks the token and the content under one lock, in this work tree. "
		check := finding(OK, "file", r.Name, guarded+"Other writers are not checked.").with(installHarness)
		if hooked {
			check = finding(OK, "file", r.Name, guarded+"Hooks check a harness's own edits, but not atomically.")
		}
		check.Guarantee = guaranteeFileLock
		checks = append(checks, check)
	}
	return checks
}

// examineTokens looks for a store that is behind the fences. It reads them
// first, so that a grant in between cannot look like that.
func examineTokens(ctx context.Context, a *agent.Agent, service *endpoint) []Check {
	if service == nil {
		return nil
	}
	found, unread := a.Recorded(ctx)
	state, err := service.State(ctx, service.anyResource)
	if err != nil {
		return []Check{failed("tokens", "", err)}
	}
	highest := agent.Highest(found)
	behind := finding(Fail, "tokens", "", "token %d is recorded in %s, and the service has issued none above %d: its store was replaced or lost data",
		highest.Token, highest, state.HighestToken).with("leasefence floor --from-resources")
	switch {
	case highest.Token <= state.HighestToken && unread != nil:
		return []Check{finding(Warn, "tokens", "", "not every fence could be compared with the service's counter: %v", unread)}
	case highest.Token <= state.HighestToken:
		return []Check{finding(OK, "tokens", "", "no fence is above the service's counter")}
	case int64(highest.Token) < state.AsOf.UnixMicro():
		behind.Status = Warn
		behind.Detail += ". The next token passes it unless tokens.clock_floor is off"
	}
	return []Check{behind}
}
