package hooks

import (
	"maps"
	"slices"
	"time"

	"github.com/leasefence/leasefence/internal/harness/policy"
)

// ServerName is the name under which a harness knows Leasefence's MCP server.
const ServerName = "leasefence"

// SafeTools only read and lease, as policy.SafeCommands do. They are all that an install
// lets an agent use without asking.
var SafeTools = []string{"read_state", "lease_status", "acquire", "release"}

// CopilotFile holds Copilot's own hooks.
const CopilotFile = policy.CopilotFile

// toolKind is what a tool does with its input.
type toolKind int

const (
	otherTool toolKind = iota
	shellTool
	editTool
	patchTool
	readTool
)

// Harness is one product's dialect of hooks.
type Harness struct {
	// Its Name is the argument of `leasefence hook`.
	policy.Harness

	moments moments
	// tools is nil for Leasefence's own format.
	tools map[string]toolKind
	// mcpPrefix starts the name of an MCP tool, and mcpJoint follows that of its server.
	mcpPrefix, mcpJoint string
	encode              func(event, policy.Answer) map[string]any
}

// moments says what each of a harness's events means.
type moments map[string]policy.Moment

var claudeTools = map[string]toolKind{
	"Bash": shellTool, "PowerShell": shellTool, "Monitor": shellTool, "Shell": shellTool, "apply_patch": patchTool,
	"Write": editTool, "Edit": editTool, "MultiEdit": editTool, "NotebookEdit": editTool, "Delete": editTool, "Read": readTool,
}

// claudeLike adds to the events that three harnesses have in common.
func claudeLike(own moments) moments {
	all := moments{
		"SessionStart": policy.SessionStart, "UserPromptSubmit": policy.TurnStart, "PreToolUse": policy.BeforeTool,
		"PermissionRequest": policy.BeforeApproval, "PostToolUse": policy.AfterTool, "Stop": policy.TurnEnd,
		"SessionEnd": policy.SessionEnd,
	}
	maps.Copy(all, own)
	return all
}

// The harnesses.
var (
	Claude = &Harness{
		Harness: policy.Harness{Name: "claude", SpeaksBeforeTool: true, ClosesCalls: true, Skips: true, Naming: policy.NameTools},
		moments: claudeLike(moments{
			"PostToolUseFailure": policy.AfterTool, "PostToolBatch": policy.BeforeModel, "PreCompact": policy.BeforeSummary,
			"StopFailure": policy.TurnEnd, "Interrupt": policy.TurnEnd,
		}),
		tools: claudeTools, mcpPrefix: "mcp__", mcpJoint: "__", encode: encodeClaude,
	}
	// Codex takes a changed input only together with "allow".
	Codex = &Harness{
		Harness: policy.Harness{Name: "codex", SubagentShells: true, Skips: true},
		moments: claudeLike(moments{"Interrupt": policy.TurnEnd}),
		tools:   claudeTools, mcpPrefix: "mcp__", mcpJoint: "__", encode: encodeClaude,
	}
	Gemini = &Harness{
		Harness: policy.Harness{Name: "gemini", ClosesCalls: true, Skips: true, Naming: policy.NameCommands},
		moments: moments{
			"SessionStart": policy.SessionStart, "BeforeAgent": policy.TurnStart, "BeforeModel": policy.BeforeRequest,
			"BeforeTool": policy.BeforeTool, "Notification": policy.BeforeApproval, "AfterTool": policy.AfterTool,
			"AfterAgent": policy.TurnEnd, "SessionEnd": policy.SessionEnd,
		},
		tools: map[string]toolKind{
			"run_shell_command": shellTool, "write_file": editTool, "replace": editTool, "read_file": readTool,
		},
		mcpPrefix: "mcp_", mcpJoint: "_", encode: encodeGemini,
	}
	// Copilot sends Claude Code's fields to hooks that use Claude Code's names.
	Copilot = &Harness{
		Harness: policy.Harness{Name: "copilot", SubagentShells: true, Naming: policy.NameTools},
		moments: claudeLike(moments{
			"PermissionRequest": policy.BeforePermission, "Notification": policy.BeforeApproval,
			"PostToolUseFailure": policy.AfterTool, "PreCompact": policy.BeforeCompaction,
		}),
		tools: claudeTools, mcpJoint: "-", encode: encodeCopilot,
	}
	Cursor = &Harness{
		Harness: policy.Harness{Name: "cursor", Naming: policy.NamePushes},
		moments: moments{
			"preToolUse": policy.BeforeTool, "postToolUse": policy.AfterTool, "postToolUseFailure": policy.AfterTool,
			"preCompact": policy.BeforeCompaction, "stop": policy.TurnEnd,
			"sessionStart": policy.SessionStart, "sessionEnd": policy.SessionEnd,
		},
		tools: claudeTools, mcpPrefix: "MCP:", encode: encodeCursor,
	}
	Generic = generic("generic")
	// Opencode's events come from the plugin that an install gives it.
	Opencode = generic("opencode")
)

// Harnesses lists every dialect.
func Harnesses() []*Harness {
	return []*Harness{Claude, Codex, Gemini, Copilot, Cursor, Opencode, Generic}
}

// Events lists the events that the hook must be registered for.
func (h *Harness) Events() []string { return slices.Sorted(maps.Keys(h.moments)) }

// Timeout is how long the harness must let the hook run for an event. Two allow less for an ending.
func (h *Harness) Timeout(event string) time.Duration {
	if (h == Claude || h == Codex) && (event == "Interrupt" || event == "SessionEnd") {
		return 3 * time.Second
	}
	return 30 * time.Second
}
