package main

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

const (
	ownConnections   = "a connection each"
	sharedConnection = "one connection"
)

// etcdHolder is a session, which is one etcd lease. It ends with its context.
type etcdHolder struct {
	ctx      context.Context
	session  *concurrency.Session
	mutex    *concurrency.Mutex
	resource string
}

// etcdHolders returns a maker of holders, for use from one goroutine.
func etcdHolders(ctx context.Context, s *system, shared bool) func(int) (holder, error) {
	var client *clientv3.Client
	return func(int) (holder, error) {
		if client == nil || !shared {
			own, err := clientv3.New(clientv3.Config{Endpoints: []string{s.server().address}, Context: ctx, Logger: zap.NewNop()})
			if err != nil {
				return nil, err
			}
			context.AfterFunc(ctx, func() { _ = own.Close() })
			client = own
		}
		// The lease outlasts the run, so that its expiry falls in no later round.
		session, err := concurrency.NewSession(client, concurrency.WithTTL(24*60*60))
		return &etcdHolder{ctx: ctx, session: session}, err
	}
}

func (h *etcdHolder) acquire(resource string, _ bool) (int64, error) {
	h.resource, h.mutex = resource, concurrency.NewMutex(h.session, resource)
	if err := h.mutex.Lock(h.ctx); err != nil {
		return 0, err
	}
	return h.mutex.Header().Revision, nil
}

func (h *etcdHolder) renew() error {
	_, err := h.session.Client().KeepAliveOnce(h.ctx, h.session.Lease())
	return err
}

func (h *etcdHolder) claim() error {
	reply, err := h.session.Client().Txn(h.ctx).If(h.mutex.IsOwner()).Then(clientv3.OpPut("claims/"+h.resource, "edit")).Commit()
	if err != nil {
		return err
	}
	if !reply.Succeeded {
		return errors.New("the mutex was lost before a claim")
	}
	return h.renew()
}

func (h *etcdHolder) release() error { return h.mutex.Unlock(h.ctx) }
