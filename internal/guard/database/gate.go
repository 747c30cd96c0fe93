package database

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
)

// gate is a proxy.Gate that lets a session in while a job's lease is current, and none of its requests was refused.
type gate struct {
	job guard.Job
	// first runs before the first session.
	first func()
	vet   func(database, sql string) error
	used  atomic.Bool

	lost, refused verdict
}

type verdict struct{ atomic.Pointer[error] }

func (v *verdict) err() error { return *cmp.Or(v.Load(), new(error)) }

// Arrive keeps a tool that goes on reconnecting from the server.
func (g *gate) Arrive() error {
	g.used.Store(true)
	g.first()
	return cmp.Or(g.lost.err(), g.refused.err())
}

// Enter passes FENCED on to the driver, once.
func (g *gate) Enter(ctx context.Context) error {
	if err := g.lost.err(); err != nil {
		return err
	}
	err := g.job.Check(ctx)
	if errors.Is(err, api.ErrFenced) && g.lost.CompareAndSwap(nil, &err) {
		g.job.Refused(err)
	}
	return err
}

// Vet refuses all that follows a refusal, since a script may go on as if its reset had been made.
func (g *gate) Vet(database, sql string) error {
	if err := g.vet(database, sql); err != nil {
		g.refused.Store(new(err))
	}
	return g.refused.err()
}
