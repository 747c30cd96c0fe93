// Package agent is one holder's side of its leases: the durable state, sealing,
// the fenced-then-read rule and the guarded write. The commands, the hooks and
// MCP are thin fronts on it. It imports api, its client and the guards.
//
// Any number of processes may act for one holder at once, and any may be killed
// at any point. So every step that the service or a resource remembers is noted
// on disk before it is taken, or is safe to repeat.
package agent

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent/project"
)

// Options sets up an Agent. Every field is optional.
type Options struct {
	// Client's namespace, if empty, is the project file's.
	Client client.Config
	// Holder is by default the harness's id, or else user, host and work tree.
	Holder   string
	StateDir string
	// Dir is where the project is looked for, and where relative paths start.
	Dir string
	// Getenv is os.Getenv by default.
	Getenv func(string) string
}

// Agent acts for one holder in one project. It keeps nothing in memory, and is
// safe for concurrent use.
type Agent struct {
	Holder  string
	Project *project.Project
	Service *client.Client

	// dir is the holder's folder. It is made on first use.
	dir string
}

// Open returns an agent. It makes no request, starts no process and writes
// nothing.
func Open(opts Options) (*Agent, error) {
	p, err := project.Find(opts.Dir)
	if err != nil {
		return nil, err
	}
	if opts.Getenv != nil {
		p.Getenv = opts.Getenv
	}
	opts.Client.Namespace = cmp.Or(opts.Client.Namespace, p.Namespace)
	service, err := client.New(opts.Client)
	if err != nil {
		return nil, err
	}
	holder := strings.TrimSpace(opts.Holder)
	if holder == "" {
		holder = defaultHolder(p)
	}
	if holder, err = api.ParseHolder(holder); err != nil {
		return nil, api.Invalidf("holder", "%v", err)
	}
	base, err := stateDir(opts.StateDir, p.Getenv)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(base, "holders", digest(service.Namespace(), holder))
	return &Agent{Holder: holder, Project: p, Service: service, dir: dir}, nil
}

// HarnessHolder returns the holder name for a harness's own id of an agent.
func HarnessHolder(harness, id string) string { return fit(harness + ":" + strings.TrimSpace(id)) }

func defaultHolder(p *project.Project) string {
	for _, harness := range []struct{ name, variable string }{
		{"codex", "CODEX_THREAD_ID"}, {"claude", "CLAUDE_CODE_SESSION_ID"}, {"gemini", "GEMINI_SESSION_ID"},
	} {
		if id := p.Getenv(harness.variable); strings.TrimSpace(id) != "" {
			return HarnessHolder(harness.name, id)
		}
	}
	// $USER is no substitute: harnesses give hooks and shells different variables.
	name := fmt.Sprintf("uid%d", os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return fit(name + "@" + host + ":" + p.Root)
}

// fit makes a holder name of any text, and keeps different texts different.
func fit(name string) string {
	if name = api.Printable(name); len(name) <= api.MaxHolderBytes {
		return name
	}
	sum := digest(name)
	return api.Clip(name, api.MaxHolderBytes-len(sum)) + sum
}

func stateDir(set string, getenv func(string) string) (string, error) {
	if set != "" {
		return filepath.Abs(set)
	}
	if base := getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "leasefence"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", api.Invalidf("state_dir", "%v; set LEASEFENCE_STATE_DIR", err)
	}
	return filepath.Join(home, ".local", "state", "leasefence"), nil
}

// digest turns users' text into a file name.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}
