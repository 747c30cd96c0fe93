package install

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/harness/hooks"
	"github.com/leasefence/leasefence/internal/harness/policy"
)

// Every work tree and subfolder reads the main checkout's local settings. A hook that
// is in both files, word for word, runs once.
const (
	claudeSettings = ".claude/settings.json"
	claudeLocal    = ".claude/settings.local.json"
)

func claudeFolder() string { return userFolder("CLAUDE_CONFIG_DIR", ".claude") }

func claudeSettingsParts(f hookFile) []part {
	allowed := append(each("Bash(leasefence %s:*)", policy.SafeCommands), each("mcp__leasefence__%s", hooks.SafeTools)...)
	outside := each("leasefence %s:*", policy.SafeCommands)
	return []part{
		f.update(), f.hooks(),
		listPart("permissions", f.path, []string{"permissions", "allow"}, allowed),
		listPart("sandbox exceptions", f.path, []string{"sandbox", "excludedCommands"}, outside),
	}
}

func claudeShared(p *project.Project) []part {
	return append(claudeSettingsParts(hookFile{Harness: hooks.Claude, path: claudeSettings}),
		serverPart(".mcp.json", server{Type: "stdio"}), rulePart(p, "CLAUDE.md", "claude"))
}

func claudePersonal(s site) (parts []part) {
	f := hookFile{Harness: hooks.Claude, path: claudeLocal}
	local := append(claudeSettingsParts(f), f.block(), f.required())
	// Claude Code has git ignore the local file only where it makes that file itself.
	ignore := blockPart("ignore rule", ".claude/.gitignore", hashComments, "claude", "/settings.local.json\n")
	if s.clone == "" {
		return append(local, ignore)
	}
	// Other clones may still depend on that rule, so only an uninstall removes it.
	ignore.add = unchanged
	for _, root := range s.roots {
		if parts = append(parts, under(root, ignore)...); !slices.Contains(s.homes, root) {
			parts = append(parts, under(root, leftover(local...)...)...)
		}
	}
	committed := hookFile{Harness: hooks.Claude, path: claudeSettings}.hooks()
	for _, home := range s.homes {
		own := slices.Clone(local)
		// Some projects commit the local file, where this check would stop a teammate.
		if exec.CommandContext(context.Background(), "git", "-C", home, "ls-files", "--error-unmatch", claudeLocal).Run() == nil {
			own[len(own)-1] = leftover(f.required())[0]
		}
		// A later work tree of a bare clone has no local settings, and gets by on committed ones.
		if s.bare && (!within(home, s.Root) || committed.present(s.Root)) {
			for i := range own {
				own[i].optional = true
			}
		}
		parts = append(parts, under(home, own...)...)
	}
	return append(parts, under(s.clone, blockPart("ignore rule", "info/exclude", hashComments, "claude", "/"+claudeLocal+"\n"))...)
}

func claudeObstacles(s site) []string {
	return turnedOff(filepath.Join(claudeFolder(), "settings.json"), filepath.Join(s.Root, claudeSettings),
		filepath.Join(s.Root, claudeLocal), filepath.Join(s.homes[len(s.homes)-1], claudeLocal))
}

// turnedOff takes settings files, of which each overrides those before it.
func turnedOff(paths ...string) []string {
	for _, path := range slices.Backward(paths) {
		switch readSettings(path).at("disableAllHooks").text() {
		case "true":
			return []string{path + " sets disableAllHooks"}
		case "false":
			return nil
		}
	}
	return nil
}
