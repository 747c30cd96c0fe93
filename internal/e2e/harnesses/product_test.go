package harnesses

import (
	"fmt"
	"path/filepath"
	"strings"
)

// product is how to run one harness, and how its model spells each action.
type product struct {
	name string
	// setUp writes the user's own settings, and returns the variables to run with.
	// With everything false, the user has allowed edits and no command.
	setUp func(u *user, modelURL string, everything bool) []string
	args  func(prompt string, resume, everything bool) []string

	shell, background func(command string) toolCall
	read              func(path string) toolCall
	write             func(path, text string) toolCall
	// replace is for a harness whose write only creates files.
	replace func(path, old, text string) toolCall
	// subagent starts one, which ends with the calls of finish or else with text.
	subagent func(prompt string) toolCall
	finish   []toolCall
	// join waits for a subagent, where starting one does not.
	join []toolCall
	mcp  func(tool string) string
	// full is a count of tokens at which it compacts.
	full int
}

var products = []product{claude, codex, gemini, opencode, copilot}

func flags(when bool, args ...string) []string {
	if when {
		return args
	}
	return nil
}

func call(name string, input any) toolCall { return toolCall{name: name, input: input} }

var claude = product{
	name: "claude",
	setUp: func(u *user, url string, everything bool) []string {
		u.put(".claude.json", encode(object{"projects": object{u.root: object{"hasTrustDialogAccepted": true}}}))
		u.put(".claude/settings.json", encode(object{"enableAllProjectMcpServers": true, "permissions": object{"allow": append([]string{}, flags(everything, "Bash")...)}}))
		return []string{"ANTHROPIC_BASE_URL=" + url, "ANTHROPIC_API_KEY=dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "CLAUDE_CODE_AUTO_COMPACT_WINDOW=100000"}
	},
	args: func(prompt string, resume, _ bool) []string {
		return append([]string{"-p", prompt, "--model", "claude-sonnet-4-5", "--permission-mode", "acceptEdits"}, flags(resume, "--continue")...)
	},
	shell: func(command string) toolCall { return call("Bash", object{"command": command}) },
	background: func(command string) toolCall {
		return call("Bash", object{"command": command, "run_in_background": true})
	},
	read:  func(path string) toolCall { return call("Read", object{"file_path": path}) },
	write: func(path, text string) toolCall { return call("Write", object{"file_path": path, "content": text}) },
	subagent: func(prompt string) toolCall {
		return call("Agent", object{"description": "help", "prompt": prompt, "subagent_type": "general-purpose", "run_in_background": false})
	},
	mcp:  func(tool string) string { return "mcp__leasefence__" + tool },
	full: 95_000,
}

var codex = product{
	name: "codex",
	setUp: func(u *user, url string, _ bool) []string {
		u.put(".codex/config.toml", fmt.Sprintf(`model = "gpt-5.5"
model_provider = "scripted"
model_auto_compact_token_limit = 100000
[model_providers.scripted]
name = "scripted"
base_url = "%s/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
[sandbox_workspace_write]
exclude_slash_tmp = true
[features]
multi_agent_v2 = true
[projects.%q]
trust_level = "trusted"
`, url, u.root))
		return []string{"SCRIPTED_KEY=dummy"}
	},
	args: func(prompt string, resume, everything bool) []string {
		sandbox := map[bool]string{false: "workspace-write", true: "danger-full-access"}[everything]
		return append(append([]string{"exec", "--sandbox", sandbox}, flags(resume, "resume", "--last")...), prompt)
	},
	shell: func(command string) toolCall {
		return call("exec_command", object{"cmd": command, "login": false, "yield_time_ms": 30_000})
	},
	background: func(command string) toolCall {
		return call("exec_command", object{"cmd": command, "login": false, "yield_time_ms": 250})
	},
	read: func(path string) toolCall {
		return call("exec_command", object{"cmd": "cat " + path, "login": false, "yield_time_ms": 30_000})
	},
	write: func(path, text string) toolCall {
		lines := strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n+")
		return call("apply_patch", "*** Begin Patch\n*** Add File: "+path+"\n+"+lines+"\n*** End Patch\n")
	},
	subagent: func(prompt string) toolCall {
		return call("collaboration.spawn_agent", object{"task_name": "help_" + newID(), "message": prompt, "fork_turns": "none"})
	},
	join: []toolCall{call("collaboration.wait_agent", object{"timeout_ms": 60_000})},
	full: 150_000,
}

var gemini = product{
	name: "gemini",
	setUp: func(u *user, url string, _ bool) []string {
		u.put(".gemini/settings.json", encode(object{
			"security": object{"auth": object{"selectedType": "gemini-api-key"}},
			"model":    object{"disableLoopDetection": true}, "privacy": object{"usageStatisticsEnabled": false},
		}))
		u.put(".gemini/trustedFolders.json", encode(object{u.root: "TRUST_FOLDER"}))
		return []string{"GOOGLE_GEMINI_BASE_URL=" + url, "GEMINI_API_KEY=dummy", "GEMINI_CLI_NO_RELAUNCH=true"}
	},
	args: func(prompt string, resume, everything bool) []string {
		mode := map[bool]string{false: "auto_edit", true: "yolo"}[everything]
		return append([]string{"-p", prompt, "-m", "gemini-2.5-pro", "--approval-mode", mode}, flags(resume, "--resume", "latest")...)
	},
	shell: func(command string) toolCall { return call("run_shell_command", object{"command": command}) },
	background: func(command string) toolCall {
		return call("run_shell_command", object{"command": command, "is_background": true})
	},
	read: func(path string) toolCall { return call("read_file", object{"file_path": path}) },
	write: func(path, text string) toolCall {
		return call("write_file", object{"file_path": path, "content": text})
	},
	subagent: func(prompt string) toolCall {
		return call("invoke_agent", object{"agent_name": "generalist", "prompt": prompt})
	},
	finish: []toolCall{call("complete_task", object{"result": object{"response": "Done."}})},
	mcp:    func(tool string) string { return "mcp_leasefence_" + tool },
	full:   700_000,
}

var opencode = product{
	name: "opencode",
	setUp: func(u *user, url string, everything bool) []string {
		u.put(".config/opencode/opencode.json", encode(object{
			"model": "anthropic/claude-sonnet-4-5", "autoupdate": false, "snapshot": false,
			"provider": object{"anthropic": object{
				"options": object{"baseURL": url + "/v1", "apiKey": "dummy"},
				"models":  object{"claude-sonnet-4-5": object{"limit": object{"context": 200_000, "output": 8000}}},
			}},
			"permission":   object{"external_directory": "allow", "bash": map[bool]string{false: "ask", true: "allow"}[everything]},
			"experimental": object{"continue_loop_on_deny": true},
		}))
		return []string{"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1", "npm_config_offline=true"}
	},
	args: func(prompt string, resume, _ bool) []string {
		return append([]string{"run", prompt}, flags(resume, "--continue")...)
	},
	shell: func(command string) toolCall { return call("bash", object{"command": command, "description": "work"}) },
	read:  func(path string) toolCall { return call("read", object{"filePath": path}) },
	write: func(path, text string) toolCall { return call("write", object{"filePath": path, "content": text}) },
	subagent: func(prompt string) toolCall {
		return call("task", object{"description": "help", "prompt": prompt, "subagent_type": "general"})
	},
	full: 195_000,
}

var copilot = product{
	name: "copilot",
	setUp: func(u *user, url string, _ bool) []string {
		u.put(".copilot/config.json", encode(object{"trustedFolders": []string{u.root}}))
		return []string{
			"COPILOT_OFFLINE=true", "COPILOT_PROVIDER_BASE_URL=" + url, "COPILOT_PROVIDER_TYPE=anthropic", "COPILOT_PROVIDER_API_KEY=dummy",
			"COPILOT_MODEL=claude-sonnet-4.5", "COPILOT_CACHE_HOME=" + filepath.Join(installed(), "cache"),
		}
	},
	args: func(prompt string, resume, everything bool) []string {
		allowed := map[bool]string{false: "--allow-tool=write", true: "--allow-all"}[everything]
		return append([]string{"-p", prompt, allowed}, flags(resume, "--continue")...)
	},
	shell: func(command string) toolCall {
		return call("bash", object{"command": command, "description": "work", "initial_wait": 60})
	},
	background: func(command string) toolCall {
		return call("bash", object{"command": command, "description": "work", "mode": "async"})
	},
	read:  func(path string) toolCall { return call("view", object{"path": path}) },
	write: func(path, text string) toolCall { return call("create", object{"path": path, "file_text": text}) },
	subagent: func(prompt string) toolCall {
		return call("task", object{"name": "help", "description": "help", "prompt": prompt, "agent_type": "general-purpose", "mode": "sync"})
	},
	replace: func(path, old, text string) toolCall {
		return call("edit", object{"path": path, "old_str": old, "new_str": text})
	},
	full: 190_000,
}
