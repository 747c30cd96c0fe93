package doctor

import (
	"context"
	"errors"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/agent/project/detect"
	"github.com/leasefence/leasefence/internal/harness/install"
)

func describeProject(ctx context.Context, p *project.Project) Check {
	const nothing = "so hooks protect nothing and no database is fenced"
	switch {
	case !p.HasFile:
		return finding(Warn, "project", p.Root, "there is no %s, %s", project.FileName, nothing).with("leasefence init")
	case len(p.Resources) == 0:
		return finding(Warn, "project", p.Root, "%s lists no resources, %s", project.FileName, nothing)
	}
	if unlisted := detect.UnlistedFolders(ctx, p); unlisted != nil {
		return finding(Warn, "project", p.Root, "%s", strings.Join(unlisted, "; "))
	}
	return finding(OK, "project", p.Root, "%s is valid", project.FileName)
}

func examineHolder(a *agent.Agent) Check {
	if _, err := a.Held(); err != nil {
		return failed("holder", a.Holder, err)
	}
	if lost, ok := errors.AsType[*api.Error](a.Unread()); ok {
		command := "leasefence state "
		if strings.HasPrefix(lost.Resource, "-") {
			command += "-- "
		}
		return finding(Warn, "holder", a.Holder, "it lost its lease on %q, and is refused until it reads the state", lost.Resource).
			with(command + api.ShellQuote(lost.Resource))
	}
	return finding(OK, "holder", a.Holder, "no lost lease is waiting to be read")
}

const wouldNotFire = "its hooks would not fire: "

// AwaitsTrust reports whether all that a harness lacks is the answer to its own prompt.
func (c Check) AwaitsTrust() bool {
	return strings.HasPrefix(c.Detail, wouldNotFire+install.NotTrusted) && !strings.Contains(c.Detail, ";")
}

// examineHarnesses also reports whether any harness's own edits are checked.
func examineHarnesses(p *project.Project) (checks []Check, hooked bool) {
	reach := install.FindProgram()
	var names []string
	for _, h := range install.Check(p) {
		names = append(names, h.Harness)
		if !h.Installed {
			continue
		}
		check := examineHarness(h, reach)
		checks, hooked = append(checks, check), hooked || check.Status != Fail
	}
	if checks == nil {
		checks = append(checks, finding(OK, "harness", "", "none is set up (%s), so an agent takes a lease only if it is told to", strings.Join(names, ", ")).
			with(installHarness))
	}
	return checks, hooked
}

func examineHarness(h install.Status, reach install.Reach) Check {
	found := func(status Status, detail string) Check { return finding(status, "harness", h.Harness, "%s", detail) }
	again := "leasefence install " + h.Harness
	switch {
	case len(h.Missing) > 0:
		return found(Fail, "partly set up; it lacks "+strings.Join(h.Missing, ", ")).with(again)
	case reach.OffPath != "" && h.Personal:
		return found(Fail, "every tool call is denied, since `leasefence` is "+reach.OffPath)
	case reach.OffPath != "":
		return found(Fail, "no tool call is checked, since `leasefence` is "+reach.OffPath)
	case len(h.Obstacles) > 0:
		return found(Fail, wouldNotFire+strings.Join(h.Obstacles, "; "))
	case reach.Inside != "":
		return found(Warn, "it finds `leasefence` only inside this Python environment, until ~/.local/bin has it and is on PATH").with(again)
	case len(h.Old) > 0:
		return found(Warn, "its hooks fire, but these are absent or out of date: "+strings.Join(h.Old, ", ")).with(again)
	case h.Personal:
		return found(OK, "set up")
	case h.Stronger:
		return found(OK, "set up by this work tree's own files").with("leasefence install")
	}
	return found(OK, "set up by this work tree's own files")
}
