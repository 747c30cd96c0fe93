package redis

import (
	"cmp"
	"fmt"
	"io"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
	"github.com/leasefence/leasefence/internal/service/store/record"
)

// The outcomes that only this store has. The first two follow an interruption in its
// history, and the last is of an operation that its script had no time for.
const (
	paused      lease.Outcome = "paused"
	clockBehind lease.Outcome = "clock_behind"
	postponed   lease.Outcome = "postponed"
)

// environment is the first argument of a script, which txn.lua reads.
type environment struct {
	store   *Store
	creates bool
	seen    sight
	// replicated is set if a WAIT follows.
	replicated bool
	// watch is that of the node that the script goes to, and origin what it had then.
	watch  *originWatch
	origin *origin
}

// MarshalBinary is called once the connection is open, so the origin is never
// older than that connection.
func (e *environment) MarshalBinary() ([]byte, error) {
	e.origin = e.watch.current.Load()
	var (
		s         = e.store
		c         = record.Writer(make([]byte, 0, 192))
		p         = s.opts.Policy
		pause     = s.cfg.Pause.Milliseconds()
		maxSkew   = s.cfg.MaxSkew.Milliseconds()
		hintEvery = store.HintEvery.Milliseconds()
		ownClock  = s.opts.Clock == nil
		micros    = s.opts.Now().UnixMicro()
		// Each server has a made-up name of its own, which is news only once.
		told = e.origin.madeUp && e.origin.id == e.seen.origin
	)
	c.Bool(&p.ClockFloor)
	c.Int(&p.MaxHold, &p.Retention, &p.MaxEvents, &p.MaxHeld, &p.MaxWaiters, &p.Batch, &pause, &maxSkew, &hintEvery)
	c.Bool(&e.replicated, &e.creates, &ownClock)
	c.Int(&micros, &e.seen.epoch, &e.seen.event)
	c.Token(&e.seen.token)
	c.String(&e.origin.id)
	c.Bool(&told, &e.origin.durable)
	return c.Bytes(), nil
}

// traits are what the frame of a script must know of an operation.
type traits struct {
	// vouches is set if it tells its caller that it owns something, or that nothing has changed. It
	// then waits out the pause after an interruption, in which any server that knows of a loss reports it.
	vouches bool
	// readsEvents is set if it must find those of its group's earlier operations.
	readsEvents bool
	// whenFull is set if it only reads or frees, and so may run on a Redis that is out of memory.
	whenFull bool
}

func traitsOf(op lease.Op) traits {
	switch op := op.(type) {
	case *lease.Acquire, *lease.Renew, *lease.Check, *lease.Probe:
		return traits{vouches: true}
	case *lease.Claim:
		return traits{vouches: true, readsEvents: op.Guarded}
	case *lease.Changes:
		return traits{vouches: true, readsEvents: true, whenFull: true}
	case *lease.State, *lease.Events, *lease.Sweep:
		return traits{readsEvents: true, whenFull: true}
	case *lease.Release, *lease.Leave, *lease.Revoke, *lease.Interruption, *lease.List, *lease.Waiters:
		return traits{whenFull: true}
	}
	return traits{}
}

// encodeRequest is one of the further arguments: the operation's name, who asks, its
// traits, and the arguments of the function in the operation's file.
func encodeRequest(req store.Request) []byte {
	c := record.Writer(make([]byte, 0, 192))
	c.String(new(req.Op.Name()), &req.Server, &req.Key)
	t := traitsOf(req.Op)
	c.Bool(&t.vouches, &t.readsEvents)
	id := func(id *lease.ID) {
		c.Token(&id.Token)
		c.String(&id.Secret)
	}
	resource := func(r api.Resource) { c.Resources(&[]api.Resource{r}) }
	count := func(n int) { c.Int(new(int64(n))) }
	switch op := req.Op.(type) {
	case *lease.Acquire:
		c.Terms(&op.Terms)
		c.Bool(&op.Wait)
		c.String(&op.Work)
	case *lease.Leave:
		c.Terms(&op.Terms)
	case *lease.Renew:
		id(&op.ID)
		c.Int(&op.TTL)
		c.Bool(&op.Quiet)
	case *lease.Claim:
		c.Bool(&op.Guarded)
		id(&op.ID)
		resource(op.Resource)
		c.String(&op.Detail)
		c.Int(&op.Lineage, &op.Position)
	case *lease.Check:
		c.Token(&op.Token)
		resource(op.Resource)
		c.String(&op.Holder)
		c.Bool(&op.Unrecorded, &op.WrongSecret)
	case *lease.Release:
		id(&op.ID)
		c.String(&op.Note)
		c.Bool(&op.Unused)
	case *lease.Report:
		id(&op.ID)
		c.String(&op.Holder)
		c.Resources(&op.Resources)
		c.String((*string)(&op.Type), (*string)(&op.Reason), &op.Detail, &op.Work)
		c.Bool(&op.OfAnother)
		c.Token(&op.Refused)
	case *lease.Revoke:
		c.String(&op.Resource.Key, &op.Reason)
		c.Token(&op.Token, &op.UpTo)
		c.Cursor(&op.From)
	case *lease.Stay:
		c.Len(2 * len(op.Places))
		for _, place := range op.Places {
			c.Int(&place.Ticket)
			c.String(&place.Secret)
		}
	case *lease.Waiters:
		c.Int(&op.After)
		count(op.Limit)
	case *lease.Floor:
		c.Token(&op.Token)
	case *lease.Interruption:
		c.Bool(&op.DataLost)
	case *lease.List:
		c.String(&op.Resource.Key, &op.Holder)
		c.Cursor(&op.From)
		count(op.Limit)
	case *lease.State:
		c.String(&op.Resource.Key)
	case *lease.Events:
		c.String(&op.Resource.Key)
		c.Int(&op.After, &op.Before)
		count(op.Limit)
		c.Bool(&op.Reverse, &op.Writes)
	case *lease.Changes:
		c.String(&op.Resource.Key, &op.Holder)
		c.Int(&op.After, &op.Within)
		count(op.Limit)
	}
	return c.Bytes()
}

// decodeReply reads the names and values that run.lua returns into the calls, and says
// how far the namespace had come by the end of them.
func decodeReply(calls []*call, reply []string) (sight, error) {
	var (
		r     lease.Result
		epoch int64
		c     record.Coder
		buf   = make([]byte, 0, 256)
	)
	for ; len(reply) > 1 && len(calls) > 0 && c.Err() == nil; reply = reply[2:] {
		buf = append(buf[:0], reply[1]...)
		switch c = record.Reader(buf); reply[0] {
		case "header":
			c.Int(new(int64))
			c.Header(&r.Header)
			c.Int(&epoch)
		case "":
			r.Outcome = lease.Outcome(reply[1])
			calls[0].result, calls, r = r, calls[1:], lease.Result{Now: r.Now, Header: r.Header}
		default:
			decodeField(&c, reply[0], &r)
		}
	}
	if len(calls) > 0 {
		return sight{}, fmt.Errorf("reading the reply: %w", cmp.Or(c.Err(), io.ErrUnexpectedEOF))
	}
	return sight{epoch: epoch, event: r.Header.LastEvent, token: r.Header.Counter}, nil
}

func decodeField(c *record.Coder, name string, r *lease.Result) {
	switch name {
	case "now":
		c.Int(&r.Now)
	case "lease":
		r.Lease = new(lease.Lease)
		c.Lease(r.Lease)
	case "leases":
		c.Lease(grown(&r.Leases))
	case "appended":
		c.Event(grown(&r.Appended))
	case "events":
		c.Event(grown(&r.Events))
	case "waiters":
		c.Waiter(grown(&r.Waiters))
	case "handOffs":
		h := lease.HandOff{Lease: new(lease.Lease)}
		c.Nested(func(c *record.Coder) { c.Lease(h.Lease) })
		for range c.Len(0) {
			c.Nested(func(c *record.Coder) { c.Lease(grown(&h.Previous)) })
		}
		r.HandOffs = append(r.HandOffs, h)
	case "wakes":
		var w lease.Wake
		c.String(&w.Server, &w.Secret)
		r.Wakes = append(r.Wakes, w)
	case "refusal":
		c.String((*string)(&r.Refusal.Reason), &r.Refusal.Resource, &r.Refusal.CurrentHolder)
		c.Token(&r.Refusal.Token, &r.Refusal.CurrentToken)
	case "next":
		c.Cursor(&r.Next)
	case "resumed":
		c.Bool(&r.Resumed)
	case "more":
		c.Bool(&r.More)
	case "lastToken":
		c.Token(&r.LastToken)
	case "gap":
		c.Int(&r.Gap)
	case "sweepAt":
		c.Int(&r.SweepAt)
	case "ticket":
		c.Int(&r.Ticket)
	case "position":
		c.Int(&r.Position)
	}
}

// grown adds an item to a list, and returns it.
func grown[T any](list *[]*T) *T {
	*list = append(*list, new(T))
	return (*list)[len(*list)-1]
}
