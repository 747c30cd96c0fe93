package policy

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/harness/shell"
	"github.com/leasefence/leasefence/internal/holder"
)

const refused = "Leasefence refused this call: "

// steer says why a call may not run, where no guard could refuse it later.
func (c *call) steer(ctx context.Context, effects shell.Effects) (string, error) {
	if c.Tool.TooLarge || effects.Incomplete {
		if p, _ := project.Locate(existingFolder(c.Dir)); p == nil || p.HasFile {
			return fmt.Sprintf("%sit is too large to check. The limits are %d MiB for a call and, for a command, %s. Split it up, or put it in a script.",
				refused, MaxEvent>>20, shell.Limits), nil
		}
	}
	for _, check := range []func(context.Context, shell.Effects) (string, error){
		c.refuseEscape, c.refuseUnleased, c.refuseWrecking, c.refuseDiscard, c.refuseUnfencedPush,
	} {
		if refusal, err := check(ctx, effects); refusal != "" || err != nil {
			return refusal, err
		}
	}
	return "", nil
}

// MaxEvent bounds what a hook reads of an event.
const MaxEvent = 32 << 20

// CopilotFile holds Copilot's own hooks.
const CopilotFile = ".github/hooks/leasefence.json"

// setUpFiles decide what is protected and whether hooks run. All but the first
// are named from the project's root or the user's home.
var setUpFiles = []string{
	project.FileName, ".git/config", ".claude/settings.json", ".claude/settings.local.json", ".codex/hooks.json", ".codex/config.toml",
	".gemini/settings.json", ".cursor/hooks.json", ".opencode/plugins/leasefence.ts", CopilotFile,
	".git/leasefence/route", ".git/leasefence/route-spellings", ".git/leasefence/service", ".git/leasefence-installed", ".codex/leasefence-clones", ".copilot/hooks/leasefence.json",
	".config/opencode/plugins/leasefence.ts",
}

// refuseEscape keeps an agent that is held up or fenced from freeing itself.
func (c *call) refuseEscape(ctx context.Context, effects shell.Effects) (string, error) {
	const advice = " If that is really wanted, ask the user to do it."
	var elsewhere bool
	for _, call := range effects.Calls {
		if (call.Name == "revoke" || call.Name == "uninstall") && !call.Has("--help", "--dry-run") {
			return refused + "`leasefence " + call.Name + "` is for a person, not for an agent." + advice, nil
		}
		elsewhere = elsewhere || call.Elsewhere || (call.Holder != "" && call.Holder != c.options.Holder)
	}
	file := c.changesSetUp(effects)
	if file == "" && !elsewhere {
		return "", nil
	}
	a, err := c.open(existingFolder(c.Dir))
	if err != nil {
		// The edit that mends a broken set-up must get through.
		return "", nil //nolint:nilerr // as above
	}
	if err := a.Unread(); errors.Is(err, api.ErrFenced) {
		return err.Error() + " Do not change Leasefence's set-up, or act under another name, namespace or state folder.", nil
	}
	if file == "" {
		return "", nil
	}
	// In an outage nobody is known to be in the way, and the user may need the edit.
	if rivals, _ := rivalsOn(ctx, a, a.Holder, a.Project.Listed()); len(rivals) > 0 {
		return fmt.Sprintf("%sit would change %s, which is part of the fence, while %q holds %s. Wait, or do other work.%s",
			refused, api.Printable(file), rivals[0].Holder, holder.Quote(rivals[0].Resources), advice), nil
	}
	return "", nil
}

// changesSetUp names what the call changes of setUpFiles, the holders' state or
// the route of a push.
func (c *call) changesSetUp(effects shell.Effects) string {
	if effects.Reroutes {
		return "the address that git pushes to"
	}
	for _, write := range c.writes(effects) {
		path := filepath.ToSlash(write.Path)
		for _, name := range setUpFiles {
			folder, _, _ := strings.Cut(name, "/")
			if strings.HasSuffix(path, "/"+name) || (write.Tree && strings.HasSuffix(path, "/"+folder)) {
				return name
			}
		}
		if strings.HasPrefix(path+"/", filepath.ToSlash(string(c.options.Sessions()))+"/") {
			return write.Path
		}
	}
	return ""
}

// rivalsOn returns the leases that others than own have for writing in, or above, any
// of the named resources.
func rivalsOn(ctx context.Context, a *agent.Agent, own string, names []string) (rivals []api.Lease, _ error) {
	for _, name := range names {
		state, err := a.Service.State(ctx, name)
		if err != nil {
			return rivals, err
		}
		for _, l := range state.Leases {
			if l.State == api.StateHeld && l.Holder != own && l.Mode != api.ModeShared {
				rivals = append(rivals, l)
			}
		}
	}
	return rivals, nil
}
