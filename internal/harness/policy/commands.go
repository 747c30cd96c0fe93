package policy

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/harness/shell"
	"github.com/leasefence/leasefence/internal/holder"
)

// refuseUnleased denies a command that a row wants under `leasefence run`, and gives
// the line to run instead. To rewrite it would change what the user has permitted.
func (c *call) refuseUnleased(_ context.Context, effects shell.Effects) (string, error) {
	var wanted []want
	judges := map[string][]*judge{}
	for _, run := range effects.Runs {
		dir := c.Dir
		if filepath.IsAbs(run.Dir) {
			dir = run.Dir
		}
		if _, known := judges[dir]; !known {
			found, err := c.judges(dir, effects)
			// With a broken project file, a command must get through to mend it.
			if err != nil && (row{commands: patterns(databaseCommands...)}).matches(run) {
				c.denyOnFailure(true)
				return "", err
			} else if err != nil {
				continue
			}
			judges[dir] = found
		}
		for _, j := range judges[dir] {
			if j.wants(run) {
				wanted = append(wanted, want{j.row, run})
			}
		}
	}
	if wanted == nil {
		return "", nil
	}
	what := fmt.Sprintf("%q", wanted[0].resources[0].Name)
	if wanted[0].builtIn() {
		what = "this database"
	}
	text := refused + "other agents share " + what + ", so this must run under its lease. " + c.remedy(wanted)
	if others := wanted[0].prefixes()[1:]; len(others) > 0 {
		text += " For another database, start it with `" + strings.Join(others, "COMMAND` or `") + "COMMAND`."
	}
	return api.Printable(text), nil
}

type want struct {
	row
	run shell.Run
}

// remedy gives the whole command with each prefix in its place, if that is one short line.
func (c *call) remedy(wanted []want) string {
	const short = 600
	line, prefixes := strings.TrimRight(c.Tool.Command, " \n"), map[int]string{}
	for _, w := range wanted {
		if at := max(w.run.At, -1); !strings.Contains(prefixes[at], w.prefixes()[0]) {
			prefixes[at] += w.prefixes()[0]
		}
	}
	if len(line) > short || api.Printable(line) != line {
		typed := api.Clip(strings.ReplaceAll(wanted[0].run.Typed, "\\\n", ""), short)
		return "Run `" + wanted[0].prefixes()[0] + typed + "` in its place, and keep the rest of your command."
	}
	for _, at := range slices.Backward(slices.Sorted(maps.Keys(prefixes))) {
		if at < 0 {
			line = prefixes[at] + "bash -c " + api.ShellQuote(line)
		} else {
			line = line[:at] + prefixes[at] + line[at:]
		}
	}
	return "Run exactly this instead: `" + line + "`"
}

// judge holds the runs of one command against one row.
type judge struct {
	row
	project *project.Project
	// held lists what the holder has, or takes in the same command.
	held func() []string
	// seen has the tasks and scripts that were looked into, which may call each other.
	seen map[string]finding
}

// finding is what is inside a task or a script.
type finding struct{ wanting, leased bool }

// maxLooks bounds the tasks and scripts that one command has followed.
const maxLooks = 32

func (c *call) judges(dir string, effects shell.Effects) (judges []*judge, _ error) {
	p, err := c.find(dir)
	if err != nil {
		return nil, err
	}
	held := func() (names []string) {
		for _, call := range effects.Calls {
			if call.Name == "acquire" && !call.Has("--shared") {
				names = append(names, call.Operands...)
			}
		}
		if a, err := c.open(p.Root); err == nil {
			leases, _ := a.Held()
			for _, l := range leases {
				if !l.Shared {
					names = append(names, l.Resources.Names()...)
				}
			}
		}
		return names
	}
	for _, r := range table(p) {
		judges = append(judges, &judge{row: r, project: p, held: held, seen: map[string]finding{}})
	}
	return judges, nil
}

// wants reports whether a run needs the lease and would not have it.
func (j *judge) wants(run shell.Run) bool {
	matches, follows := j.matches(run), j.follows(run)
	if (!matches && !follows) || j.leased(run) || j.ownDatabase(run) {
		return false
	}
	inside := j.inside(run)
	// A script may start itself again under the lease, which a task cannot.
	return (follows && inside.wanting && (run.Tasks != nil || !inside.leased)) || (matches && !inside.leased)
}

func (j *judge) inside(run shell.Run) finding {
	found, seen := j.seen[run.Key()]
	if seen || len(j.seen) >= maxLooks {
		return found
	}
	j.seen[run.Key()] = found
	effects := run.Inside()
	for _, inner := range effects.Runs {
		found.wanting = found.wanting || j.wants(inner)
		found.leased = found.leased || j.leased(inner) || (inner.Opens() && j.inside(inner).leased)
	}
	for _, call := range effects.Calls {
		// The built-in runner refuses to work without the lease.
		found.leased = found.leased || (j.builtIn() && call.Name == "migrate")
	}
	j.seen[run.Key()] = found
	return found
}

// ownDatabase is true of a command that names a database of its own, as for tests.
func (j *judge) ownDatabase(run shell.Run) bool {
	return j.builtIn() && slices.ContainsFunc(j.resources, func(r project.Resource) bool {
		url, set := run.Vars[r.Database.URLEnv]
		shared := j.project.Getenv(r.Database.URLEnv)
		// Where the variable is set, it overrides the settings for tests in all of these but Mix.
		forTests := run.Vars["MIX_ENV"] == "test" || (shared == "" && slices.ContainsFunc([]string{"RAILS_ENV", "NODE_ENV", "APP_ENV"},
			func(name string) bool { return strings.HasPrefix(run.Vars[name], "test") }))
		return forTests || (set && url != shared && (!shell.Vague(url) || strings.Contains(url, ":")))
	})
}

// leased reports whether a run is under the row's lease. The harness itself may be.
func (j *judge) leased(run shell.Run) bool {
	return j.covered(strings.Split(os.Getenv(guard.ResourcesVariable), "\n")) || slices.ContainsFunc(run.Under, func(call shell.Call) bool {
		switch names := call.Operands; {
		case call.Has("--shared"):
			return false
		case call.Has("--database") && j.resources[0].Database != nil, slices.ContainsFunc(names, shell.Vague):
			return true
		case len(names) == 0 && !call.Has("--database"):
			return j.covered(j.held())
		default:
			return j.covered(names)
		}
	})
}

func (j *judge) covered(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		named, _ := j.project.Names([]string{name})
		return slices.ContainsFunc(j.resources, func(r project.Resource) bool {
			return (r.Database != nil && holder.IsTie(api.Resource{Key: name})) ||
				slices.ContainsFunc(named, func(n api.Resource) bool { return n.Covers(r.Resource) })
		})
	})
}
