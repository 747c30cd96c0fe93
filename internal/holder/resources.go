package holder

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/api"
)

// Resources is a set of resources. It is stored as their names.
type Resources []api.Resource

// Parse returns the set that names stand for.
func Parse(names ...string) (Resources, error) {
	var set Resources
	for _, name := range names {
		r, err := api.ParseResource(name)
		if err != nil {
			return nil, api.Invalidf("resource", "%v", err)
		}
		set = append(set, r)
	}
	return Resources(nil).With(set...), nil
}

// Names returns the names to show.
func (rs Resources) Names() []string {
	names := make([]string, len(rs))
	for i, r := range rs {
		names[i] = r.Name
	}
	return names
}

// String lists the names for a sentence.
func (rs Resources) String() string { return Quote(rs.Names()) }

// MarshalJSON writes the names.
func (rs Resources) MarshalJSON() ([]byte, error) { return json.Marshal(rs.Names()) }

// UnmarshalJSON reads the names.
func (rs *Resources) UnmarshalJSON(data []byte) (err error) {
	var names []string
	if err = json.Unmarshal(data, &names); err == nil {
		*rs, err = Parse(names...)
	}
	return err
}

// Covers reports whether a lease on the set takes in every one of others. A
// branch has a fence of its own, which only a lease that names it has sealed.
func (rs Resources) Covers(others ...api.Resource) bool {
	for _, other := range others {
		isBranch := strings.HasPrefix(other.Key, "git:")
		if !slices.ContainsFunc(rs, func(r api.Resource) bool { return r.Key == other.Key || (!isBranch && r.Covers(other)) }) {
			return false
		}
	}
	return true
}

// Overlaps reports whether any of others overlaps any of the set.
func (rs Resources) Overlaps(others ...api.Resource) bool {
	return slices.ContainsFunc(rs, func(r api.Resource) bool { return slices.ContainsFunc(others, r.Overlaps) })
}

// With returns the set and those of others that it does not name yet.
func (rs Resources) With(others ...api.Resource) Resources {
	rs = slices.Clone(rs)
	for _, other := range others {
		if !rs.has(other) {
			rs = append(rs, other)
		}
	}
	return rs
}

func (rs Resources) has(other api.Resource) bool {
	return slices.ContainsFunc(rs, func(r api.Resource) bool { return r.Key == other.Key })
}

// selects reports whether a command's resources, where none means all, take in
// those of a lease.
func (rs Resources) selects(lease Resources) bool { return len(rs) == 0 || rs.Overlaps(lease...) }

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

// where returns the items that keep accepts, in a new slice.
func where[S ~[]T, T any](items S, keep func(T) bool) S {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
