package hooks

import (
	"maps"
	"slices"
	"time"
)

// ServerName is the name under which a harness knows Leasefence's MCP server.
const ServerName = "leasefence"

// moment is what an event means, whatever a harness calls it.
type moment int

const (
	ignored moment = iota
	sessionStart
	turnStart
	beforeTool
	beforeApproval
	afterTool
	beforeCompaction
	beforeModel
	turnEnd
)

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
	// Name is the argument of `leasefence hook`.
	Name string

	moments map[string]moment
	// timeouts lists the events that the harness gives less than the usual time.
	timeouts  map[string]time.Duration
	tools     map[string]toolKind
	mcpPrefix string
	// speaksBeforeTool is true if text can reach the model with a call that is
	// let through.
	speaksBeforeTool bool
	encode           func(event, answer) map[string]any
}

// usualTimeout is what a harness is told to allow a hook.
const usualTimeout = 30 * time.Second

// The harnesses.
var (
	Claude = &Harness{
		Name: "claude",
		moments: map[string]moment{
			"SessionStart": sessionStart, "UserPromptSubmit": turnStart, "PreToolUse": beforeTool,
			"PermissionRequest": beforeApproval, "PostToolUse": afterTool, "PostToolUseFailure": afterTool,
			"PreCompact": beforeCompaction, "Stop": turnEnd, "StopFailure": turnEnd, "Interrupt": turnEnd,
			"SubagentStop": turnEnd, "SessionEnd": turnEnd,
		},
		timeouts: map[string]time.Duration{"Interrupt": 3 * time.Second, "SessionEnd": 3 * time.Second},
		tools: map[string]toolKind{
			"Bash": shellTool, "PowerShell": shellTool, "Monitor": shellTool,
			"Write": editTool, "Edit": editTool, "MultiEdit": editTool, "NotebookEdit": editTool, "Read": readTool,
		},
		mcpPrefix:        "mcp__" + ServerName + "__",
		speaksBeforeTool: true,
		encode:           encodeClaude,
	}
	Codex = &Harness{
		Name: "codex",
		moments: map[string]moment{
			"SessionStart": sessionStart, "UserPromptSubmit": turnStart, "PreToolUse": beforeTool,
			"PermissionRequest": beforeApproval, "PostToolUse": afterTool,
			"Stop": turnEnd, "Interrupt": turnEnd, "SubagentStop": turnEnd, "SessionEnd": turnEnd,
		},
		timeouts:  map[string]time.Duration{"Interrupt": 3 * time.Second, "SessionEnd": 3 * time.Second},
		tools:     map[string]toolKind{"Bash": shellTool, "apply_patch": patchTool},
		mcpPrefix: "mcp__" + ServerName + "__",
		encode:    encodeClaude,
	}
	Gemini = &Harness{
		Name: "gemini",
		moments: map[string]moment{
			"SessionStart": sessionStart, "BeforeAgent": turnStart, "BeforeModel": beforeModel, "BeforeTool": beforeTool,
			"Notification": beforeApproval, "AfterTool": afterTool, "AfterAgent": turnEnd, "SessionEnd": turnEnd,
		},
		tools: map[string]toolKind{
			"run_shell_command": shellTool, "write_file": editTool, "replace": editTool, "read_file": readTool,
		},
		mcpPrefix: "mcp_" + ServerName + "_",
		encode:    encodeGemini,
	}
)

// Harnesses lists those that have hooks.
func Harnesses() []*Harness { return []*Harness{Claude, Codex, Gemini} }

// Events lists the events that the hook must be registered for.
func (h *Harness) Events() []string { return slices.Sorted(maps.Keys(h.moments)) }

// Timeout is how long the harness must let the hook run for an event.
func (h *Harness) Timeout(event string) time.Duration {
	if timeout, ok := h.timeouts[event]; ok {
		return timeout
	}
	return usualTimeout
}
