// Package agent is the driver of one holder: it loads the holder's state, asks the
// rule book in internal/holder, does what that says and saves. The commands, the
// hooks and MCP are thin fronts on it. It reaches guards only through their kinds.
//
// Any number of processes may act for one holder at once, and any may be killed
// at any point.
package agent

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/agent/session"
	"github.com/leasefence/leasefence/internal/agent/state"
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
	// Known is a project that the caller has just read, which may be that one.
	Known *project.Project
	// Getenv is os.Getenv by default.
	Getenv func(string) string
}

// Agent acts for one holder in one project. It keeps nothing in memory, and is
// safe for concurrent use.
type Agent struct {
	Holder  string
	Project *project.Project
	Service *client.Client

	folder state.Folder
	// address names the service in the holder's state.
	address string
}

// Open returns an agent. It makes no request, starts no process and writes
// nothing.
func Open(opts Options) (*Agent, error) {
	p, err := project.FindNear(opts.Known, opts.Dir)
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
	a := &Agent{Project: p, Service: service, address: addressOf(opts.Client.URLs)}
	base, err := opts.stateDir()
	if err != nil {
		return nil, err
	}
	if a.Holder = strings.TrimSpace(opts.Holder); a.Holder == "" {
		a.Holder = a.defaultHolder(session.Book(base))
	}
	if a.Holder, err = api.ParseHolder(a.Holder); err != nil {
		return nil, api.Invalidf("holder", "%v", err)
	}
	a.folder = state.Open(base, service.Namespace(), a.Holder)
	return a, nil
}

// addressOf leaves out any password. The client has accepted the URLs.
func addressOf(urls []string) string {
	if len(urls) == 0 {
		urls = []string{client.DefaultURL}
	}
	var hosts []string
	for _, raw := range urls {
		if parsed, err := url.Parse(strings.TrimSpace(raw)); err == nil {
			hosts = append(hosts, parsed.Host+strings.TrimRight(parsed.Path, "/"))
		}
	}
	slices.Sort(hosts)
	return strings.Join(hosts, ",")
}

// HarnessHolder returns the holder name for a harness's own id of an agent.
func HarnessHolder(harness, id string) string { return fit(harness + ":" + strings.TrimSpace(id)) }

// Sessions is what hooks have noted of harness sessions. Open reports a state
// folder that cannot be found.
func (o Options) Sessions() session.Book {
	base, _ := o.stateDir()
	return session.Book(base)
}

// DefaultAddress is what the state folder knows of the service there.
func (o Options) DefaultAddress() (state.DefaultAddress, error) {
	base, err := o.stateDir()
	return state.DefaultAddress(base), err
}

func (a *Agent) defaultHolder(sessions session.Book) string {
	if id, ok := sessions.Current(a.Project.Getenv); ok {
		return HarnessHolder(id.Harness, id.Session)
	}
	// $USER is no substitute: harnesses give hooks and shells different variables.
	name := fmt.Sprintf("uid%d", os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return fit(name + "@" + hostname() + ":" + a.Project.Root)
}

func hostname() string {
	host, _ := os.Hostname()
	return host
}

// fit makes a holder name of any text, and keeps different texts different.
func fit(name string) string {
	if name = api.Printable(name); len(name) <= api.MaxHolderBytes {
		return name
	}
	sum := state.Digest(name)
	return api.Clip(name, api.MaxHolderBytes-len(sum)) + sum
}

func (o Options) stateDir() (string, error) {
	if o.StateDir != "" {
		return filepath.Abs(o.StateDir)
	}
	getenv := o.Getenv
	if getenv == nil {
		getenv = os.Getenv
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
