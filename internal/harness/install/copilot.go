package install

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/harness/hooks"
)

func copilotFolder() string { return userFolder("COPILOT_HOME", ".copilot") }

func copilotShared(p *project.Project) []part {
	f := hookFile{Harness: hooks.Copilot, path: hooks.CopilotFile}
	return []part{f.update(), f.hooks(), rulePart(p, "AGENTS.md", "copilot")}
}

func copilotPersonal(s site) []part {
	path := filepath.Join(copilotFolder(), "hooks", "leasefence.json")
	f := hookFile{Harness: hooks.Copilot, path: path, gate: marked("copilot") + " || exit 0; ", personal: true}
	required := f.required()
	f.gate += `[ -e "$(git rev-parse --show-toplevel)/` + hooks.CopilotFile + `" ] && exit; `
	return s.forAllClones(copilotFolder(), f.hooks(), required)
}

func copilotObstacles(s site) []string {
	obstacles := turnedOff(filepath.Join(copilotFolder(), "settings.json"),
		filepath.Join(s.Root, ".github/copilot/settings.json"), filepath.Join(s.Root, hooks.CopilotFile))
	trusted := os.Getenv("COPILOT_ALLOW_ALL") == "true"
	for _, name := range []string{"config.json", "settings.json"} {
		settings := readSettings(filepath.Join(copilotFolder(), name))
		folders := append(settings.at("trustedFolders").texts(), settings.at("trusted_folders").texts()...)
		trusted = trusted || slices.ContainsFunc(folders, func(folder string) bool { return within(folder, s.Root) })
	}
	if !trusted {
		obstacles = append(obstacles, untrusted("Copilot CLI"))
	}
	return obstacles
}
