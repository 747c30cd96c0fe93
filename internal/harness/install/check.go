package install

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/leasefence/leasefence/internal/agent/project"
)

// Status is how far a work tree is set up for one harness.
type Status struct {
	Harness string `json:"harness"`
	// Installed is true if any part is there, and Personal if this user has installed
	// it, rather than having only what a commit brought.
	Installed bool `json:"installed"`
	Personal  bool `json:"personal"`
	// Stronger is true if a bare install would add personal hooks.
	Stronger bool `json:"-"`
	// Missing names each part that is absent, out of date or unreadable, and Old
	// those that the hooks work without.
	Missing []string `json:"missing"`
	Old     []string `json:"old,omitzero"`
	// Obstacles say why the hooks would not fire even so.
	Obstacles []string `json:"obstacles,omitzero"`
}

// Check reports on every harness, and changes nothing.
func Check(p *project.Project) (all []Status) {
	for _, h := range Harnesses() {
		all = append(all, h.Check(p))
	}
	return all
}

// Check reports on one harness.
func (h Harness) Check(p *project.Project) Status {
	s, shared := siteOf(p), h.shared(p)
	committed := slices.ContainsFunc(shared, func(one part) bool { return one.present(p.Root) })
	status := Status{Harness: h.Name, Personal: s.has(h) || (s.clone == "" && committed)}
	status.Installed = committed || status.Personal
	status.Stronger = !status.Personal && h.EveryTree() && h.OnMachine()
	// Personal hooks are enough for a work tree that the commit has not reached.
	if committed || !status.Personal || h.personal == nil {
		status.examine(p.Root, shared)
	}
	if status.Personal {
		status.examine(p.Root, h.personalParts(s))
	}
	if h.obstacles != nil && (status.Personal || (committed && h.OnMachine())) {
		status.Obstacles = h.obstacles(s)
	}
	return status
}

func (p part) present(root string) bool {
	undo, _ := plan(root, []part{p}, removing)
	return len(undo) > 0
}

func (s *Status) examine(root string, parts []part) {
	for _, one := range parts {
		where := one.what + " in " + one.path
		if one.root != "" && one.root != root {
			where = one.what + " in " + filepath.Join(one.root, one.path)
		}
		switch todo, err := plan(root, []part{one}, adding); {
		case err != nil:
			s.Missing = append(s.Missing, fmt.Sprintf("%s: %v", one.what, err))
		case len(todo) == 0:
		case one.optional:
			s.Old = append(s.Old, where)
		case one.present(root):
			s.Missing = append(s.Missing, where+" (incomplete or out of date)")
		default:
			s.Missing = append(s.Missing, where)
		}
	}
}
