// Package install sets a project up for a harness: it merges Leasefence's
// hooks, its MCP server and the ownership rule into the project's own files,
// and takes them out again. It writes nothing outside the project.
//
// It may import api, the project file, and the hooks and prompt packages.
package install

import (
	"fmt"
	"os"
	"slices"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/harness/hooks"
	"github.com/leasefence/leasefence/internal/agent/project"
)

// Harness is a product that a project can be set up for.
type Harness struct {
	Name  string
	Title string
	// Next is what the user must still do in the product.
	Next  string
	parts func(p *project.Project) []part
}

// part is one thing in one file. Both edits leave alone a text that needs none.
type part struct {
	what, path  string
	add, remove func(text string) (string, error)
}

// Harnesses lists them all.
func Harnesses() []Harness {
	return []Harness{
		{
			Name: "claude", Title: "Claude Code",
			Next: "Restart Claude Code, and approve the leasefence MCP server when it asks.",
			parts: func(*project.Project) []part {
				return []part{
					hooksPart(".claude/settings.json", hooks.Claude),
					serverPart(".mcp.json", server{Type: "stdio"}),
					rulePart("CLAUDE.md", "claude"),
				}
			},
		},
		{
			Name: "codex", Title: "Codex",
			Next: "Restart Codex, trust this project, and trust the new hooks with /hooks: until then Codex skips them.",
			parts: func(p *project.Project) []part {
				return []part{
					hooksPart(".codex/hooks.json", hooks.Codex),
					codexServerPart(".codex/config.toml", append(clientVariables(), secretVariables(p)...)),
					rulePart("AGENTS.md", "codex"),
				}
			},
		},
		{
			Name: "gemini", Title: "Gemini CLI",
			Next: "Restart Gemini CLI in a trusted folder. It refuses to work where it cannot find leasefence on PATH.",
			parts: func(p *project.Project) []part {
				return []part{
					hooksPart(".gemini/settings.json", hooks.Gemini),
					serverPart(".gemini/settings.json", server{Env: references(secretVariables(p))}),
					rulePart("GEMINI.md", "gemini"),
				}
			},
		},
		{
			Name: "cursor", Title: "Cursor",
			Next: "Turn on the leasefence server in Cursor's MCP settings. Cursor gets no hooks, so its own edit tools are not checked.",
			parts: func(*project.Project) []part {
				return []part{
					// Cursor may start a server in the home folder.
					serverPart(".cursor/mcp.json", server{Type: "stdio", Args: []string{"--dir", "${workspaceFolder}"}}),
					cursorRulePart(".cursor/rules/leasefence.mdc"),
				}
			},
		},
	}
}

// clientVariables are those that make the MCP server the same holder, with the
// same state and git credentials, as the shell. Codex passes on only named ones.
func clientVariables() []string {
	return []string{
		"LEASEFENCE_URL", "LEASEFENCE_NAMESPACE", "LEASEFENCE_HOLDER", "LEASEFENCE_STATE_DIR", "LEASEFENCE_CA_FILE",
		"LEASEFENCE_CONFIG", "XDG_STATE_HOME", "SSH_AUTH_SOCK",
	}
}

// secretVariables are those that Gemini CLI hides from a server unless named.
func secretVariables(p *project.Project) []string {
	names := []string{"LEASEFENCE_API_KEY"}
	for _, r := range p.Resources {
		if r.Database != nil && !slices.Contains(names, r.Database.URLEnv) {
			names = append(names, r.Database.URLEnv)
		}
	}
	return names
}

func references(names []string) map[string]string {
	env := map[string]string{}
	for _, name := range names {
		env[name] = "$" + name
	}
	return env
}

// Install plans the changes that set the project up. It writes nothing.
func (h Harness) Install(p *project.Project) (Plan, error) {
	if home, err := os.UserHomeDir(); err == nil && sameFolder(home, p.Root) {
		return nil, api.Errorf(api.CodeInvalid, "%s is your home folder, where these settings would apply to every project; run this inside a project", p.Root)
	}
	return plan(p.Root, h.parts(p), func(part part) func(string) (string, error) { return part.add })
}

// Uninstall plans the changes that undo Install. It writes nothing.
func (h Harness) Uninstall(p *project.Project) (Plan, error) {
	return plan(p.Root, h.parts(p), func(part part) func(string) (string, error) { return part.remove })
}

func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Status is how far a project is set up for one harness.
type Status struct {
	Harness string `json:"harness"`
	// Installed is true if any part is there.
	Installed bool `json:"installed"`
	// Missing names each part that is absent, out of date or unreadable.
	Missing []string `json:"missing"`
}

// Check reports on every harness, and changes nothing. It cannot see whether
// the user has trusted the hooks and the server in the product itself.
func Check(p *project.Project) []Status {
	var all []Status
	for _, h := range Harnesses() {
		status := Status{Harness: h.Name}
		for _, one := range h.parts(p) {
			only := h
			only.parts = func(*project.Project) []part { return []part{one} }
			undo, _ := only.Uninstall(p)
			status.Installed = status.Installed || len(undo) > 0
			switch todo, err := only.Install(p); {
			case err != nil:
				status.Missing = append(status.Missing, fmt.Sprintf("%s: %v", one.what, err))
			case len(todo) > 0 && len(undo) > 0:
				status.Missing = append(status.Missing, fmt.Sprintf("%s in %s (incomplete or out of date)", one.what, one.path))
			case len(todo) > 0:
				status.Missing = append(status.Missing, one.what+" in "+one.path)
			}
		}
		all = append(all, status)
	}
	return all
}
