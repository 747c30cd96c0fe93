package install

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/leasefence/leasefence/internal/agent/harness/hooks"
)

// codexConfig is the part of config.toml that matters here.
type codexConfig struct {
	Servers map[string]struct {
		Command string   `toml:"command"`
		Args    []string `toml:"args"`
	} `toml:"mcp_servers"`
}

func parseCodexConfig(text string) (codexConfig, error) {
	var config codexConfig
	err := toml.Unmarshal([]byte(text), &config)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		err = fmt.Errorf("line %d is not valid: %w", line, err)
	}
	return config, err
}

// codexServerPart appends a table as text, since a TOML encoder would drop the
// user's comments.
func codexServerPart(path string, variables []string) part {
	quoted := make([]string, len(variables))
	for i, name := range variables {
		quoted[i] = strconv.Quote(name)
	}
	// The timeout leaves room for an acquire's longest wait.
	table := fmt.Sprintf("[mcp_servers.%s]\ncommand = %q\nargs = [\"mcp\"]\nenv_vars = [%s]\ntool_timeout_sec = 660\n",
		hooks.ServerName, program, strings.Join(quoted, ", "))
	add := func(text string) (string, error) {
		config, err := parseCodexConfig(text)
		if err != nil {
			return "", err
		}
		b, err := ownTable(text)
		if err != nil {
			return "", err
		}
		if own, ok := config.Servers[hooks.ServerName]; ok && !b.found {
			if !startsOurServer(own.Command, own.Args) {
				return "", errNameTaken
			}
			return text, nil
		}
		if text, err = tomlFile.add(text, "codex", table); err != nil {
			return "", err
		}
		if _, err := parseCodexConfig(text); err != nil {
			return "", fmt.Errorf("a [mcp_servers.%s] table cannot be added to it (%w); write mcp_servers as tables, not inline", hooks.ServerName, err)
		}
		return text, nil
	}
	remove := func(text string) (string, error) {
		b, err := ownTable(text)
		if err != nil || !b.found {
			return text, err
		}
		if config, _ := parseCodexConfig(b.before + b.after); config.Servers[hooks.ServerName].Command == "" {
			if _, orphan := config.Servers[hooks.ServerName]; orphan {
				return "", fmt.Errorf("it has settings for mcp_servers.%s outside the leasefence block; remove those first", hooks.ServerName)
			}
		}
		return tomlFile.remove(text, "codex")
	}
	return part{what: "MCP server", path: path, add: add, remove: remove}
}

// ownTable finds the block, and refuses one that holds other settings: a
// program that adds a table may put it before the closing comment.
func ownTable(text string) (block, error) {
	b, err := tomlFile.find(text)
	if err != nil {
		return b, err
	}
	for line := range strings.Lines(b.body) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") && !strings.HasPrefix(line, "[mcp_servers."+hooks.ServerName+"]") {
			return b, fmt.Errorf("%s stands inside its leasefence block; move it below the leasefence:end line", line)
		}
	}
	return b, nil
}
