package install

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/harness/hooks"
	"github.com/leasefence/leasefence/internal/harness/policy"
)

const codexProjectConfig = ".codex/config.toml"

var codexProjectHooks = hookFile{Harness: hooks.Codex, path: ".codex/hooks.json"}

// codexFolder is spelt as in the keys of Codex's trust, which resolves links only in CODEX_HOME.
func codexFolder() string {
	folder := userFolder("CODEX_HOME", ".codex")
	if resolved, err := filepath.EvalSymlinks(folder); err == nil && os.Getenv("CODEX_HOME") != "" {
		return resolved
	}
	return folder
}

func codexUserConfig() string { return filepath.Join(codexFolder(), "config.toml") }

// codexUserHooks go by the list of clones, which stays in step with the trust beside it.
func codexUserHooks() hookFile {
	const gate = `grep -qsxF "$(git rev-parse --path-format=absolute --git-common-dir 2>/dev/null)" %s || exit 0; `
	return hookFile{
		Harness: hooks.Codex, path: filepath.Join(codexFolder(), "hooks.json"),
		gate: fmt.Sprintf(gate, api.ShellQuote(clonesFile(codexFolder()))), personal: true,
	}
}

func codexShared(p *project.Project) []part {
	rules := each("prefix_rule(pattern = [\"leasefence\", %q], decision = \"allow\")\n", policy.SafeCommands)
	return []part{
		codexProjectHooks.update(), codexProjectHooks.hooks(),
		{what: "MCP server", path: codexProjectConfig, add: checkCodexConfig, remove: removeCodexServer},
		blockPart("permissions", ".codex/rules/leasefence.rules", hashComments, "codex", strings.Join(rules, "")),
		rulePart(p, "AGENTS.md", "codex"),
	}
}

// codexPersonal uses the user's hooks for a clone. Codex takes a project's hooks from
// the main checkout, whatever branch that has, and only for a tree with a .codex folder.
// Those are turned off for this user, since Codex would run both.
func codexPersonal(s site) []part {
	f := codexUserHooks()
	user := []part{f.hooks(), f.required()}
	parts := s.forAllClones(codexFolder(), append(user, trustPart(f, f.path, planned(readText(f.path), user), true))...)
	for _, home := range s.homes {
		path := filepath.Join(home, s.inner, codexProjectHooks.path)
		text := readText(path)
		if text == "" {
			text = readText(filepath.Join(s.Root, codexProjectHooks.path))
		}
		text = planned(text, []part{codexProjectHooks.update(), codexProjectHooks.hooks()})
		parts = append(parts, trustPart(codexProjectHooks, path, text, s.clone == ""))
	}
	for _, root := range s.roots {
		if !slices.ContainsFunc(s.homes, func(home string) bool { return filepath.Join(home, s.inner) == root }) {
			parts = append(parts, leftover(trustPart(codexProjectHooks, filepath.Join(root, codexProjectHooks.path), "", true))...)
		}
	}
	return parts
}

// planned is a text as it will be once parts are added, or empty if they cannot be.
func planned(text string, parts []part) string {
	for _, one := range parts {
		var err error
		if text, err = one.add(text); err != nil {
			return ""
		}
	}
	return text
}

func codexObstacles(s site) (obstacles []string) {
	user, _ := parseCodexConfig(readText(codexUserConfig()))
	local, _ := parseCodexConfig(readText(filepath.Join(s.Root, codexProjectConfig)))
	if user.Features["hooks"] == false || user.Features["codex_hooks"] == false || local.Features["hooks"] == false {
		obstacles = append(obstacles, "config.toml turns the hooks feature off")
	}
	f := codexUserHooks()
	if !slices.Contains(lines(readText(clonesFile(codexFolder()))), s.clone) {
		home := s.homes[len(s.homes)-1]
		f = codexProjectHooks
		f.path = filepath.Join(home, s.inner, f.path)
		if !user.trusts(s.Root, home) {
			obstacles = append(obstacles, untrusted("Codex"))
		}
	}
	d, err := parseDocument(readText(f.path))
	if err != nil {
		return append(obstacles, f.path+": "+err.Error())
	}
	handlers := findHandlers(d, f.runsHook)
	if len(handlers) == 0 {
		return append(obstacles, "Codex looks for them in "+f.path+": run `leasefence install`")
	}
	for _, at := range handlers {
		switch state := user.Hooks.State[trustKey(f.path, at)]; {
		case state.disabled():
			return append(obstacles, "one of them is disabled: enable it with /hooks in Codex")
		case state.Hash == "":
			return append(obstacles, "one of them is not trusted: trust it with /hooks in Codex")
		}
	}
	return obstacles
}

// checkCodexConfig adds no MCP server: with any, Codex puts three tools of its own in every request.
func checkCodexConfig(text string) (string, error) {
	if _, err := parseCodexConfig(text); err != nil {
		return "", err
	}
	_, err := ownTable(text)
	return text, err
}

// removeCodexServer takes out the table that the first release wrote.
func removeCodexServer(text string) (string, error) {
	b, err := ownTable(text)
	if err != nil || !b.found {
		return text, err
	}
	config, _ := parseCodexConfig(b.before + b.after)
	if server, orphan := config.Servers[hooks.ServerName]; orphan && server.Command == "" {
		return "", fmt.Errorf("it has settings for mcp_servers.%s outside the leasefence block; remove those first", hooks.ServerName)
	}
	return hashComments.remove(text, "codex")
}

// ownTable finds the block, and refuses one that holds other settings: a
// program that adds a table may put it before the closing comment.
func ownTable(text string) (block, error) {
	b, err := hashComments.find(text)
	if err != nil {
		return b, err
	}
	for line := range strings.Lines(b.body) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") && !strings.HasPrefix(line, "[mcp_servers."+hooks.ServerName+"]") {
			return b, fmt.Errorf("%s stands inside its leasefence block; move it below the leasefence:end line", line)
		}
	}
	return b, nil
}
