// Package storetest is the conformance suite that every store passes. Its cases
// are the stories in the folder of that name: each line is an operation and,
// after "=>", what must come of it. Only tests import this package.
package storetest

import (
	"bufio"
	"context"
	"embed"
	"io/fs"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
)

//go:embed stories
var stories embed.FS

// Opener returns an empty store that is closed when the test ends.
type Opener func(tb testing.TB, opts store.Options) store.Store

// Options returns the default limits, with tokens that count 1, 2, 3.
func Options() store.Options {
	return store.Options{
		Policy:        lease.Policy{Retention: (7 * 24 * time.Hour).Milliseconds(), MaxEvents: 1e6, MaxHeld: 1e6, MaxWaiters: 1e4},
		MaxNamespaces: 1000,
		Log:           slog.New(slog.DiscardHandler),
	}
}

// Clock is a clock that only a test moves.
type Clock struct{ elapsed atomic.Int64 }

// Now returns the clock's time.
func (c *Clock) Now() time.Time {
	return time.Date(2026, time.January, 1, 0, 0, 0, int(c.elapsed.Load()), time.UTC)
}

// Advance moves the clock.
func (c *Clock) Advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// Do runs an operation in the default namespace, and fails the test on an error.
func Do(tb testing.TB, s store.Store, op lease.Op) lease.Result {
	tb.Helper()
	result, err := s.Do(context.Background(), store.Request{Namespace: api.DefaultNamespace, Server: "here", Op: op})
	if err != nil {
		tb.Fatalf("%s: %v", op.Name(), err)
	}
	return result
}

// Resources parses names that are separated by commas.
func Resources(names string) []api.Resource {
	var resources []api.Resource
	for name := range strings.SplitSeq(names, ",") {
		r, err := api.ParseResource(name)
		if err != nil {
			panic(err)
		}
		resources = append(resources, r)
	}
	return resources
}

// Acquire returns a request for a minute's lease, whose secret is the holder's name.
func Acquire(holder, names string) *lease.Acquire {
	return &lease.Acquire{Terms: lease.Terms{Secret: holder, Holder: holder, Resources: Resources(names), TTL: 60_000}}
}

// ID returns the id of a result's lease.
func ID(r lease.Result) lease.ID { return lease.ID{Token: r.Lease.Token, Secret: r.Lease.Secret} }

// Run tests a store.
func Run(t *testing.T, open Opener) {
	files, err := fs.Glob(stories, "stories/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no stories: %v", err)
	}
	for _, file := range files {
		text, err := stories.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		// A story starts at a line "== its name".
		for _, story := range strings.Split("\n"+string(text), "\n== ")[1:] {
			name, lines, _ := strings.Cut(story, "\n")
			t.Run(name, func(t *testing.T) { tell(t, open, bufio.NewScanner(strings.NewReader(lines))) })
		}
	}
	t.Run("racers get one grant", func(t *testing.T) { racersGetOneGrant(t, open) })
	t.Run("work is done in batches", func(t *testing.T) { workIsDoneInBatches(t, open) })
	t.Run("a flood of refusals is folded", func(t *testing.T) { refusalsAreFolded(t, open) })
	t.Run("the largest lease", func(t *testing.T) { largestLease(t, open) })
	t.Run("namespaces", func(t *testing.T) { namespacesAreApart(t, open) })
}
