package hooks

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/leasefence/leasefence/internal/agent/harness/shell"
	"github.com/leasefence/leasefence/internal/text"
)

// event is one hook call, in the same terms for every harness.
type event struct {
	name   string
	moment moment
	// subagent is empty for a session's main agent.
	session, subagent string
	dir               string
	// source says why a session starts.
	source string
	tool   toolCall
	// messages is the conversation that is about to go to the model.
	messages []gjson.Result
}

// toolCall is the tool's part of an event. Its paths are absolute.
type toolCall struct {
	input  gjson.Result
	failed bool

	edits, reads []string
	// command is for a shell, which starts in dir.
	command, dir string
	// mcp is the name of one of Leasefence's own tools.
	mcp string
}

// parseFields reads an event's top level in one pass, since a tool's input and
// output can be large.
func parseFields(input []byte) (map[string]gjson.Result, error) {
	input = text.Decode(input)
	if !gjson.ValidBytes(input) {
		return nil, errors.New("the event on standard input is not JSON")
	}
	fields := gjson.ParseBytes(input).Map()
	if fields["hook_event_name"].Str == "" {
		return nil, errors.New("the event on standard input has no hook_event_name")
	}
	return fields, nil
}

func (h *Harness) parse(fields map[string]gjson.Result) event {
	e := event{
		name:     fields["hook_event_name"].Str,
		session:  fields["session_id"].Str,
		subagent: fields["agent_id"].Str,
		source:   fields["source"].Str,
		messages: fields["llm_request"].Get("messages").Array(),
	}
	here, _ := os.Getwd()
	e.dir = absolute(here, fields["cwd"].Str)
	e.moment = h.moments[e.name]
	switch {
	case e.name == "Notification" && fields["notification_type"].Str != "ToolPermission":
		e.moment = ignored
	case e.name == "SubagentStop" && e.subagent == "":
		// It would end the turn of the main agent instead.
		e.moment = ignored
	case e.moment == beforeTool || e.moment == afterTool:
		e.tool = h.parseTool(fields["tool_name"].Str, fields["tool_input"], e.dir)
		e.tool.failed = e.name == "PostToolUseFailure" || (h == Gemini && fields["tool_response"].Get("error").Type != gjson.Null)
	}
	return e
}

func (h *Harness) parseTool(name string, input gjson.Result, dir string) toolCall {
	call := toolCall{input: input}
	path := func() []string {
		if path := cmp.Or(input.Get("file_path").Str, input.Get("notebook_path").Str); path != "" {
			return []string{absolute(dir, path)}
		}
		return nil
	}
	switch h.tools[name] {
	case shellTool:
		call.command, call.dir = input.Get("command").Str, absolute(dir, input.Get("dir_path").Str)
	case editTool:
		call.edits = path()
	case readTool:
		call.reads = path()
	case patchTool:
		for _, path := range shell.PatchPaths(input.Get("command").Str) {
			call.edits = append(call.edits, absolute(dir, path))
		}
	case otherTool:
		if tool, ours := strings.CutPrefix(name, h.mcpPrefix); ours {
			call.mcp = tool
		}
	}
	return call
}

func absolute(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
