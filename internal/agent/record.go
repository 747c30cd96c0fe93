package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard/disk"
)

const (
	recordName  = "state.json"
	privateFile = 0o600
	privateDir  = 0o700
	// lockLimit bounds the wait for another command of the same holder.
	lockLimit = 30 * time.Second
	// holderLife is how long an unused holder's folder is kept. It is well over
	// the time for which the service keeps a lease on record.
	holderLife = 90 * 24 * time.Hour
)

// record is what a holder knows. It stays small, since hooks read it on every
// tool call; what was read of each site has a file of its own.
type record struct {
	Holder    string  `json:"holder"`
	Namespace string  `json:"namespace"`
	Leases    []Lease `json:"leases,omitzero"`
	Asks      []ask   `json:"asks,omitzero"`
	Runs      []run   `json:"runs,omitzero"`
	// Lost are leases, and Changed are resources, whose state must be read.
	Lost    []loss    `json:"lost,omitzero"`
	Changed Resources `json:"changed,omitzero"`
	// Looked has the newest token that the holder has seen, by resource key.
	Looked map[string]api.Token `json:"looked,omitzero"`
}

// Taker says who took a lease, and so who releases it.
type Taker string

// The takers of a lease.
const (
	// ByHolder is a lease that was asked for by name. It is the default.
	ByHolder Taker = "holder"
	// ByHook is one that a hook took on the model's behalf.
	ByHook Taker = "hook"
	// ByRun is one that ends with the last command that runs under it.
	ByRun Taker = "run"
)

// Lease is a lease that the holder has not released. The service may know that
// it has lapsed or is lost.
type Lease struct {
	// ID is the secret lease id.
	ID string `json:"id"`
	// Ref stays the same when unparking or widening brings a new token.
	Ref       string    `json:"ref"`
	Resources Resources `json:"resources"`
	Token     api.Token `json:"token"`
	TTLMs     int64     `json:"ttl_ms"`
	Purpose   string    `json:"purpose,omitzero"`
	By        Taker     `json:"by"`
	// Parked is true if the lease is released, to be taken again if nobody came.
	Parked bool `json:"parked,omitzero"`
	// IdleCalls counts the tool calls since one touched a hook's lease.
	IdleCalls int `json:"idle_calls,omitzero"`
	// SealedIn lists the project roots whose guards have this token.
	SealedIn []string `json:"sealed_in,omitzero"`
}

func (l Lease) ttl() time.Duration { return time.Duration(l.TTLMs) * time.Millisecond }

// lease returns the lease with an id, or nil.
func (r *record) lease(id string) *Lease {
	if i := slices.IndexFunc(r.Leases, func(l Lease) bool { return l.ID == id }); i >= 0 {
		return &r.Leases[i]
	}
	return nil
}

func (r *record) drop(id string) {
	r.Leases = slices.DeleteFunc(r.Leases, func(l Lease) bool { return l.ID == id })
}

// covering returns the lease that allows writing all of resources.
func (r *record) covering(resources ...api.Resource) (Lease, bool) {
	if i := slices.IndexFunc(r.Leases, func(l Lease) bool { return l.Resources.Covers(resources...) }); i >= 0 {
		return r.Leases[i], true
	}
	return Lease{}, false
}

func (r *record) overlapping(resources Resources) []Lease {
	return slices.DeleteFunc(slices.Clone(r.Leases), func(l Lease) bool { return !l.Resources.Overlaps(resources...) })
}

// Held returns the leases that the holder has not released. It asks nobody.
func (a *Agent) Held() ([]Lease, error) {
	rec, err := a.load()
	return rec.Leases, err
}

func (a *Agent) load() (*record, error) {
	rec := &record{Holder: a.Holder, Namespace: a.Service.Namespace()}
	return rec, disk.Load(filepath.Join(a.dir, recordName), rec)
}

// update changes the record under its lock. It takes no context: what has
// happened must be noted even if the caller has given up.
func (a *Agent) update(change func(*record)) error {
	return a.locked(func() error {
		rec, err := a.load()
		if err != nil {
			return err
		}
		before, _ := json.Marshal(rec)
		change(rec)
		if after, err := json.Marshal(rec); err != nil || bytes.Equal(before, after) {
			return err
		}
		return disk.Save(filepath.Join(a.dir, recordName), rec, privateFile)
	})
}

// updateLease changes a lease, if the holder still has it.
func (a *Agent) updateLease(id string, change func(*Lease)) error {
	return a.update(func(rec *record) {
		if l := rec.lease(id); l != nil {
			change(l)
		}
	})
}

// locked runs a short change to the holder's files, which makes no request.
func (a *Agent) locked(change func() error) error {
	if _, err := a.Folder(); err != nil {
		return err
	}
	unlock, err := a.lock("state").Take(context.Background(), lockLimit)
	if err == nil {
		defer unlock()
		err = change()
	}
	if err != nil {
		return fmt.Errorf("saving the holder's state: %w", err)
	}
	return nil
}

func (a *Agent) lock(name string) disk.Lock {
	return disk.Lock{Path: filepath.Join(a.dir, name+".lock"), Mode: privateFile}
}

// Folder returns the holder's private folder, making it if need be.
func (a *Agent) Folder() (string, error) {
	_, err := os.Stat(a.dir)
	if errors.Is(err, fs.ErrNotExist) {
		sweepHolders(filepath.Dir(a.dir))
		err = os.MkdirAll(a.dir, privateDir)
	}
	if err != nil {
		return "", fmt.Errorf("making the holder's state folder (LEASEFENCE_STATE_DIR moves it): %w", err)
	}
	return a.dir, nil
}

// sweepHolders removes long unused holders, since harnesses make a new one for
// each conversation.
func sweepHolders(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && len(entry.Name()) == len(digest()) && time.Since(info.ModTime()) > holderLife {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}

// Forget removes all that the holder knows. It is for a holder that acts once.
func (a *Agent) Forget() error { return os.RemoveAll(a.dir) }
