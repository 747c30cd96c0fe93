package agent

import (
	"context"
	"errors"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Status is what a holder has, as the service sees it now.
type Status struct {
	Holder    string    `json:"holder"`
	Namespace string    `json:"namespace"`
	AsOf      time.Time `json:"as_of"`
	// Leases are held or lapsed.
	Leases []api.Lease `json:"leases"`
	// Parked are released for now, and are taken again if nobody came.
	Parked []string `json:"parked"`
	// Lost and Changed refuse the holder's writes until their state is read.
	Lost    []api.Refusal `json:"lost"`
	Changed []string      `json:"changed"`
}

// Status asks what became of the holder's leases that overlap names, or of all,
// and renews none. It makes no request if nothing is held.
func (a *Agent) Status(ctx context.Context, names ...string) (Status, error) {
	resources, err := a.resolve(names)
	if err != nil {
		return Status{}, err
	}
	live, err := a.review(ctx)
	if err != nil && !errors.Is(err, api.ErrFenced) {
		return Status{}, err
	}
	rec, err := a.load()
	if err != nil {
		return Status{}, err
	}
	status := Status{
		Holder: a.Holder, Namespace: a.Service.Namespace(), AsOf: time.Now().UTC(),
		Leases: []api.Lease{}, Parked: []string{}, Lost: []api.Refusal{}, Changed: rec.Changed.Names(),
	}
	for _, l := range rec.Leases {
		if !selects(resources, l.Resources) {
			continue
		}
		if l.Parked {
			status.Parked = append(status.Parked, l.Resources.Names()...)
		} else if now, ok := live[l.Token]; ok {
			status.Leases, status.AsOf = append(status.Leases, now), now.AsOf
		}
	}
	for _, l := range rec.Lost {
		status.Lost = append(status.Lost, l.Refusal)
	}
	return status, nil
}
