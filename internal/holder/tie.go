package holder

import (
	"errors"

	"github.com/leasefence/leasefence/api"
)

// Tie joins resources that share one fence. Sealing one would shut out the holder
// of another, so a lease on any of them takes Name too, and their holders queue.
type Tie struct {
	Name    api.Resource
	Members Resources
}

// Ties are all those of a project.
type Ties []Tie

// Of returns the names that go with resources.
func (ts Ties) Of(resources Resources) (names Resources) {
	for _, t := range ts {
		if t.Members.Overlaps(resources...) {
			names = names.With(t.Name)
		}
	}
	return names
}

// untie reports whether a request is worth repeating without ties, because the
// holder's key may not name them. The fence alone then keeps its members apart.
func (c *Command) untie(answer error) bool {
	if len(c.Ties) == 0 || !errors.Is(answer, api.ErrForbidden) {
		return false
	}
	c.Ties = nil
	return true
}
