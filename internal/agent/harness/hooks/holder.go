package hooks

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"slices"

	"github.com/tidwall/sjson"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/harness/shell"
)

// holderArgument tells Leasefence's MCP server whose call it is.
const holderArgument = "_holder"

// holder names the agent that an event is about. Configured is the user's own
// choice, or empty.
func (c *call) holder(configured string) string {
	if configured == "" && c.session == "" {
		return ""
	}
	return cmp.Or(configured, agent.HarnessHolder(c.harness.Name, c.session))
}

// shellHolder is the holder that leasefence would take in the harness's shell,
// or empty if that cannot be told.
func (c *call) shellHolder() string {
	if holder := os.Getenv("LEASEFENCE_HOLDER"); holder != "" {
		return holder
	}
	if c.harness == Claude && os.Getenv("CODEX_THREAD_ID") == "" && os.Getenv("GEMINI_SESSION_ID") == "" {
		return agent.HarnessHolder(Claude.Name, c.session)
	}
	return ""
}

// refuseNewName keeps a fenced agent from going on as another holder, which
// would have nothing left to read.
func (c *call) refuseNewName(effects shell.Effects) string {
	if !slices.ContainsFunc(effects.Calls, func(call shell.Call) bool {
		return call.Fresh || (call.Holder != "" && call.Holder != c.options.Holder)
	}) {
		return ""
	}
	if a, err := c.open(c.dir); err == nil {
		if err := a.Unread(); errors.Is(err, api.ErrFenced) {
			return err.Error() + " Do not act under another holder's name, or with --fresh."
		}
	}
	return ""
}

// inputWithHolder returns the tool's input, changed so that leasefence acts as
// the same holder as the hook, or nil if it would anyway. Codex needs no change,
// and takes one only together with "allow".
func (c *call) inputWithHolder(effects shell.Effects) (json.RawMessage, error) {
	holder := c.options.Holder
	if c.harness == Codex || c.harness.tools == nil || holder == "" {
		return nil, nil
	}
	if c.tool.mcp != "" {
		return sjson.SetBytes([]byte(c.tool.input.Raw), holderArgument, holder)
	}
	if command, changed := effects.WithHolder(c.tool.command, holder); changed && holder != c.shellHolder() {
		return sjson.SetBytes([]byte(c.tool.input.Raw), "command", command)
	}
	return nil, nil
}
