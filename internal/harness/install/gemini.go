package install

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/harness/hooks"
	"github.com/leasefence/leasefence/internal/harness/policy"
)

const geminiSettings = ".gemini/settings.json"

func geminiFolder() string { return filepath.Join(userFolder("GEMINI_CLI_HOME", ""), ".gemini") }

// geminiHooks are word for word the same in a project's settings and the user's, so that
// they run once. A session that starts in a subfolder reads only the user's.
func geminiHooks(path string, personal bool) hookFile {
	gate := "grep -qs 'leasefence hook' " + geminiSettings + " || " + marked("gemini") + " || exit 0; "
	return hookFile{Harness: hooks.Gemini, path: path, gate: gate, personal: personal}
}

func geminiShared(p *project.Project) []part {
	// Gemini CLI hides secrets from a server unless they are named.
	env := map[string]string{"LEASEFENCE_API_KEY": "$LEASEFENCE_API_KEY"}
	for _, r := range p.Resources {
		if r.Database != nil {
			env[r.Database.URLEnv] = "$" + r.Database.URLEnv
		}
	}
	f := geminiHooks(geminiSettings, false)
	return []part{
		f.update(), f.hooks(),
		// Gemini CLI doubles the size of each tool, so it gets only the one that FENCED names.
		serverPart(geminiSettings, server{Env: env, Tools: []string{"read_state"}}),
		rulePart(p, "GEMINI.md", "gemini"),
	}
}

func geminiPersonal(s site) []part {
	f := geminiHooks(filepath.Join(geminiFolder(), "settings.json"), true)
	// byRoot serves one folder: all that a project without git has.
	byRoot := func(root string) []part {
		sum := sha256.Sum256([]byte(root))
		command := fmt.Sprintf(`case "$(pwd -P)" in %s/*) leasefence hook gemini;; esac`, api.ShellQuote(root))
		return []part{
			geminiPolicy(fmt.Sprintf("leasefence-%x.toml", sum[:4])),
			f.only("hooks for this project's subfolders", f.Events(), command),
		}
	}
	if s.clone == "" {
		return byRoot(s.Root)
	}
	required := hookFile{Harness: hooks.Gemini, path: f.path, gate: marked("gemini") + " || exit 0; "}.required()
	parts := s.forAllClones(geminiFolder(), geminiPolicy("leasefence.toml"), f.hooks(), required)
	for _, root := range s.roots {
		parts = append(parts, leftover(byRoot(root)...)...)
	}
	return parts
}

// geminiPolicy is the user's: Gemini CLI ignores a project's policies, and a project's
// list of allowed tools would replace the user's own.
func geminiPolicy(name string) part {
	const allow = "decision = \"allow\"\npriority = 100\n"
	commands, tools := each(`"leasefence %s"`, policy.SafeCommands), each("%q", hooks.SafeTools)
	rules := fmt.Sprintf("[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = [%s]\n%s\n", strings.Join(commands, ", "), allow) +
		fmt.Sprintf("[[rule]]\nmcpName = %q\ntoolName = [%s]\n%s", hooks.ServerName, strings.Join(tools, ", "), allow)
	return blockPart("permissions", filepath.Join(geminiFolder(), "policies", name), hashComments, "gemini", rules)
}

func geminiObstacles(p site) []string {
	var obstacles []string
	user := filepath.Join(geminiFolder(), "settings.json")
	for _, path := range []string{user, filepath.Join(p.Root, geminiSettings)} {
		config := readSettings(path).at("hooksConfig")
		if config.at("enabled").text() == "false" || strings.Contains(strings.Join(config.at("disabled").texts(), "\n"), "leasefence hook") {
			obstacles = append(obstacles, path+" turns them off in hooksConfig")
		}
	}
	// The rule for the nearest folder wins.
	nearest, trusted := "", false
	for _, rule := range readSettings(filepath.Join(geminiFolder(), "trustedFolders.json")).children() {
		folder := rule.key
		if rule.text() == "TRUST_PARENT" {
			folder = filepath.Dir(folder)
		}
		if within(folder, p.Root) && len(folder) > len(nearest) {
			nearest, trusted = folder, rule.text() != "DO_NOT_TRUST"
		}
	}
	if !trusted && os.Getenv("GEMINI_CLI_TRUST_WORKSPACE") != "true" && readSettings(user).at("security", "folderTrust", "enabled").text() != "false" {
		obstacles = append(obstacles, untrusted("Gemini CLI"))
	}
	return obstacles
}
