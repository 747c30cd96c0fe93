package redis

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/store"
)

// registryKey is the set of all namespaces.
const registryKey = "leasefence:namespaces"

// namespace is what this server knows of one.
type namespace struct {
	name string
	// keys share a hash tag, so that a Cluster keeps them on one node.
	keys   []any
	outbox outbox

	mu   sync.Mutex
	seen sight
}

// sight is the furthest that this server has seen a namespace's history go.
// Every script is given it, which is how a loss of data comes to light.
type sight struct {
	epoch int64
	event int64
	token api.Token
	// origin is the last that the namespace was told of.
	origin string
}

func newNamespace(name string) *namespace {
	prefix := "leasefence:{" + name + "}:"
	return &namespace{name: name, keys: []any{prefix + "records", prefix + "live", prefix + "history", prefix + "events"}}
}

// namespace returns the request's, and registers it if the request creates it.
func (s *Store) namespace(ctx context.Context, req store.Request) (*namespace, error) {
	if known, ok := s.namespaces.Load(req.Namespace); ok {
		return known.(*namespace), nil
	}
	if !req.Creates() {
		return newNamespace(req.Namespace), nil
	}
	if err := s.register(ctx, req.Namespace); err != nil {
		return nil, err
	}
	known, _ := s.namespaces.LoadOrStore(req.Namespace, newNamespace(req.Namespace))
	return known.(*namespace), nil
}

func (s *Store) register(ctx context.Context, name string) error {
	added, err := s.eval(ctx, registerScript(), []any{registryKey}, name, s.opts.MaxNamespaces)
	if err == nil && !slices.Equal(added, []string{"1"}) {
		return store.ErrTooManyNamespaces
	}
	return err
}

// Namespaces implements store.Store. It also puts back into the registry any
// that a loss of data took out.
func (s *Store) Namespaces(ctx context.Context) ([]string, error) {
	names, err := s.client.SMembers(ctx, registryKey).Result()
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	var lost []string
	for name := range s.namespaces.Range {
		if _, found := slices.BinarySearch(names, name.(string)); !found {
			lost = append(lost, name.(string))
		}
	}
	for _, name := range lost {
		if err := s.register(ctx, name); err != nil && !errors.Is(err, store.ErrTooManyNamespaces) {
			return nil, err
		}
	}
	return append(names, lost...), nil
}

func (ns *namespace) sight() sight {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return ns.seen
}

// witness takes note of a reply to a script that was given sent. It refuses a
// reply from before an interruption that this server already knows of.
func (ns *namespace) witness(sent, reply sight) error {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	switch {
	case reply.epoch < ns.seen.epoch:
		return errors.New("the reply came from a Redis that has since been replaced")
	case reply.epoch == ns.seen.epoch:
		ns.seen.event = max(ns.seen.event, reply.event)
	case sent.event == ns.seen.event:
		// Otherwise the new epoch has yet to be told all that was seen of the old.
		ns.seen.epoch, ns.seen.event = reply.epoch, reply.event
	}
	ns.seen.token, ns.seen.origin = max(ns.seen.token, reply.token), reply.origin
	return nil
}
