package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/leasefence/leasefence/api"
)

// Recorded is the highest token that one target has on record, or zero.
type Recorded struct {
	Kind     string    `json:"kind"`
	Resource string    `json:"resource"`
	Token    api.Token `json:"token"`
	title    string
}

func (r Recorded) String() string {
	return cmp.Or(r.title, strconv.Quote(r.Resource))
}

// Recorded reads the fence of every target of the project, in this namespace. It
// asks no service and changes nothing. Beside an error, it returns the targets
// that could be read.
func (a *Agent) Recorded(ctx context.Context) ([]Recorded, error) {
	targets, failures := a.Targets(ctx)
	found := []Recorded{}
	for _, s := range targets {
		token, err := s.Guard.Highest(ctx, a.Service.Namespace())
		r := Recorded{Kind: s.Kind, Resource: s.Resource.Name, Token: token, title: s.Title}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("reading the fence of %s: %w", r, err))
			continue
		}
		found = append(found, r)
	}
	return found, failures
}

// Highest returns the entry with the highest token, or the zero value.
func Highest(found []Recorded) (highest Recorded) {
	for _, r := range found {
		if r.Token > highest.Token {
			highest = r
		}
	}
	return highest
}
