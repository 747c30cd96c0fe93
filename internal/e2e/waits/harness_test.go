//go:build unix

package waits

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasefence/leasefence/internal/harness/hooks"
)

type object = map[string]any

// session is one conversation of a harness.
type session struct {
	*actor
	harness, id string
}

func (a *actor) session(harness, id string) session { return session{a, harness, id} }

func (a *actor) newSession(harness string) session {
	a.serial++
	return a.session(harness, fmt.Sprint("session-", a.serial))
}

func (s session) generic() bool { return s.harness == "generic" || s.harness == "opencode" }

func (s session) hook(event string, fields object) step {
	input := object{"hook_event_name": event, "session_id": s.id, "cwd": s.dir, "source": "startup", "notification_type": "permission_prompt"}
	if s.generic() {
		input = object{"event": event, "session": s.id, "cwd": s.dir}
	}
	maps.Copy(input, fields)
	stdin, err := json.Marshal(input)
	must(s.t, err)
	hook := s.lf("hook", s.harness).given(string(stdin))
	// The holder is the session, and not the scene.
	hook.name, hook.env = "hook "+s.harness+" "+event, s.world.env
	return hook.running(hook.name)
}

func tool(name string, input object) object { return object{"tool_name": name, "tool_input": input} }
func shell(command string) object           { return tool("Bash", object{"command": command}) }

// edit is the harness's own way to change a file.
func (s session) edit(path string) object {
	switch {
	case s.generic():
		return object{"call": "1", "writes": []string{path}}
	case s.harness == "codex":
		return tool("apply_patch", object{"command": "*** Begin Patch\n*** Update File: " + path + "\n@@\n+more\n*** End Patch"})
	case s.harness == "gemini":
		return tool("write_file", object{"file_path": path})
	}
	return tool("Write", object{"file_path": path})
}

const (
	passing    = "Hooks: a call that needs no lease"
	protecting = "Hooks: a protected edit or tool"
	moments    = "Hooks: every other event"
)

// call times the hooks before and after a tool, which then does what it was called for.
func (s session) call(group, what string, fields object, effect ...func()) {
	s.t.Helper()
	s.time(group, s.hook("PreToolUse", fields).as(what))
	for _, do := range effect {
		do()
	}
	s.time(group, s.hook("PostToolUse", fields).as(what))
	s.do(s.hook("PostToolBatch", nil))
}

func (s session) deny(what, command, want string) {
	s.t.Helper()
	before := s.hook("PreToolUse", shell(command)).as(what).saying(want)
	before.refused = true
	s.time(passing, before)
}

// toolCalls has each kind of call, in a new session of Claude Code.
func toolCalls(a *actor) func() {
	a.restorePlan()
	return func() {
		const moving = "Hooks: `git push`, `git stash` and other changes to the tree"
		s := a.newSession("claude")
		a.do(s.hook("SessionStart", nil))
		a.do(s.hook("UserPromptSubmit", nil))
		editPlan := func() { a.write(a.dir, plan, a.planText()) }

		s.call(passing, "a first command", shell("ls"))
		s.call(passing, "a harmless command", shell("go test ./... 2>&1 | tail -20"))
		s.call(passing, "a search", tool("Grep", object{"pattern": "package"}))
		s.call(passing, "an unprotected read", tool("Read", object{"file_path": "src/0/1.go"}))
		s.call(passing, "an unprotected edit", s.edit("src/0/1.go"))
		s.call(passing, "an unprotected redirection", shell("cd src && npm test > out.txt"))
		s.call(passing, "an unbound MCP tool", tool("mcp__host__list", object{}))
		s.call(passing, "our own MCP tool", tool("mcp__leasefence__lease_status", object{}))
		s.call(passing, "a protected read", tool("Read", object{"file_path": plan}))
		s.deny("a bound command", "make deploy", "leasefence run staging")
		s.deny("a database command", "alembic upgrade head", "leasefence run --database")
		s.call(moving, "git stash", shell("git stash"))
		s.call(moving, "rm -r", shell("rm -r src/0"))
		s.call(moving, "git commit", shell("git commit -am Change"))
		s.call(moving, "git push", shell("git push origin HEAD"))

		s.call(protecting, "a first protected edit", s.edit(plan), editPlan)
		s.call(protecting, "a second one", s.edit(plan), editPlan)
		s.call(protecting, "one by sed", shell("sed -i s/a/b/ "+plan), editPlan)
		s.call(passing, "a command with a lease held", shell("go test ./... 2>&1 | tail -20"))
		s.call(protecting, "a bound MCP tool", tool("mcp__host__deploy", object{}))
		path, text := a.nextMigration()
		s.call("Hooks: a new migration", "a new migration", s.edit(path), func() { a.write(a.dir, path, text) })
		a.do(s.hook("SessionEnd", nil))
		must(a.t, os.Remove(filepath.Join(a.dir, path)))
	}
}

// eventOrder has every harness's events, in lower case and with no underscores, in an order
// that a turn can have. Those with a star are about an edit of the plan.
const eventOrder = `sessionstart userpromptsubmit beforeagent pretooluse* beforetool* permissionrequest* notification beforeapproval
	posttooluse* posttoolusefailure* aftertool* posttoolbatch beforemodel precompact aftercompaction
	stop afteragent turnend stopfailure interrupt sessionend`

// events has every event of every harness, in a turn that edits a protected file.
func events(a *actor) func() {
	a.restorePlan()
	return func() {
		for _, h := range hooks.Harnesses() {
			s, known := a.newSession(h.Name), h.Events()
			for word := range strings.FieldsSeq(eventOrder) {
				name, edits := strings.CutSuffix(word, "*")
				i := slices.IndexFunc(known, func(event string) bool { return strings.EqualFold(strings.ReplaceAll(event, "_", ""), name) })
				if i >= 0 {
					s.event(known[i], edits)
				}
			}
		}
	}
}

func (s session) event(name string, edits bool) {
	s.t.Helper()
	if !edits {
		s.time(moments, s.hook(name, nil))
		return
	}
	s.time(protecting, s.hook(name, s.edit(plan)))
	if lower := strings.ToLower(name); strings.HasPrefix(lower, "pre") || strings.HasPrefix(lower, "before") {
		s.write(s.dir, plan, s.planText())
	}
}

func (a *actor) connect() *sdk.ClientSession {
	cmd := exec.Command(a.program, "mcp")
	cmd.Dir, cmd.Env = a.dir, a.env
	server, err := sdk.NewClient(&sdk.Implementation{Name: "waits"}, nil).Connect(a.t.Context(), &sdk.CommandTransport{Command: cmd}, nil)
	must(a.t, err)
	return server
}

func mcpTools(a *actor) func() {
	a.restorePlan()
	a.migrate()
	a.do(a.lf("state", "git:main"))
	var server *sdk.ClientSession
	call := func(tool string, args object) step {
		return step{name: "mcp " + tool, covers: []string{"mcp " + tool}, call: func() string {
			result, err := server.CallTool(a.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: args})
			must(a.t, err)
			text := result.Content[0].(*sdk.TextContent).Text
			if result.IsError {
				a.t.Fatalf("%s: %s", tool, text)
			}
			return text
		}}
	}
	return func() {
		const group = "`mcp`: its start, and the tools for leases and files"
		a.time(group, step{name: "mcp", covers: []string{"mcp"}, call: func() string { server = a.connect(); return "" }})
		defer func() { _ = server.Close() }()
		a.time(group, call("read_state", object{"resource": plan}), call("acquire", object{"resource": plan}), call("lease_status", object{}),
			call("read_file", object{"path": plan}), call("write_file", object{"path": plan, "content": a.planText()}), call("release", object{}))

		a.do(call("acquire", object{"resources": []string{folder, "git:main"}}))
		a.commit(a.nextMigration())
		a.beside(a.psql(tableByPsql), migrating, call("apply_migration", object{}))
		a.do(a.psql(dropTable))
		a.beside(a.plainPush("main"), listed, call("push_branch", object{"branch": "main"}))
		a.do(call("release", object{}))
	}
}
