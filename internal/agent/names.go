package agent

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
)

// Resources is a set of resources. It is stored as their names.
type Resources []api.Resource

func parseResources(names []string) (Resources, error) {
	var set Resources
	for _, name := range names {
		r, err := api.ParseResource(name)
		if err != nil {
			return nil, api.Invalidf("resource", "%v", err)
		}
		set = append(set, r)
	}
	return set, nil
}

// resolve parses the names that a user gave.
func (a *Agent) resolve(names []string) (Resources, error) {
	resources, err := a.Project.Names(names)
	return Resources(nil).with(resources...), err
}

// requested is resolve for a new lease. A hook's names are not typed by anyone.
func (a *Agent) requested(req AcquireRequest) (Resources, error) {
	if req.By != ByHook {
		for _, name := range req.Resources {
			if err := a.Project.CheckMeant(name); err != nil {
				return nil, err
			}
		}
	}
	return a.resolve(req.Resources)
}

// Names returns the names to show.
func (rs Resources) Names() []string {
	names := make([]string, len(rs))
	for i, r := range rs {
		names[i] = r.Name
	}
	return names
}

// MarshalJSON writes the names.
func (rs Resources) MarshalJSON() ([]byte, error) { return json.Marshal(rs.Names()) }

// UnmarshalJSON reads the names.
func (rs *Resources) UnmarshalJSON(data []byte) (err error) {
	var names []string
	if err = json.Unmarshal(data, &names); err == nil {
		*rs, err = parseResources(names)
	}
	return err
}

// Covers reports whether a lease on the set allows writing every one of others.
func (rs Resources) Covers(others ...api.Resource) bool {
	for _, other := range others {
		if !slices.ContainsFunc(rs, func(r api.Resource) bool { return covers(r, other) }) {
			return false
		}
	}
	return true
}

// covers is Resource.Covers, except that a branch has a fence of its own, which
// only a lease that names it has sealed.
func covers(r, other api.Resource) bool {
	if _, isBranch := project.Branch(other); isBranch {
		return r.Key == other.Key
	}
	return r.Covers(other)
}

// Overlaps reports whether any of others overlaps any of the set.
func (rs Resources) Overlaps(others ...api.Resource) bool {
	return slices.ContainsFunc(rs, func(r api.Resource) bool { return slices.ContainsFunc(others, r.Overlaps) })
}

// with returns the set and those of others that it does not name yet.
func (rs Resources) with(others ...api.Resource) Resources {
	rs = slices.Clone(rs)
	for _, other := range others {
		if !slices.ContainsFunc(rs, func(r api.Resource) bool { return r.Key == other.Key }) {
			rs = append(rs, other)
		}
	}
	return rs
}

// Quote lists names for a sentence, quoted and bounded.
func Quote(names []string) string {
	const shown = 8
	var quoted []string
	for _, name := range names[:min(len(names), shown)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	if len(names) > shown {
		quoted = append(quoted, "and "+strconv.Itoa(len(names)-shown)+" more")
	}
	return strings.Join(quoted, ", ")
}

// argument is a resource as the last word of a command that a model may run.
func argument(r api.Resource) string {
	if r.Name[0] == '-' {
		return "-- " + api.ShellQuote(r.Name)
	}
	return api.ShellQuote(r.Name)
}
