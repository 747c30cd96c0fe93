package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/leasefence/leasefence/api"
)

const (
	// streamSilence is three of the comments that an idle stream carries.
	streamSilence = 45 * time.Second
	maxEventBytes = 16 << 20
)

// Report records what a guard's resource did, even after the lease has ended.
func (c *Client) Report(ctx context.Context, req api.ReportRequest) (api.Event, error) {
	return post[api.Event](ctx, c, "/v1/events", req)
}

// Events returns one page of history, oldest first.
func (c *Client) Events(ctx context.Context, q api.EventsQuery) (api.EventPage, error) {
	return get[api.EventPage](ctx, c, "/v1/events", eventValues(q))
}

// Follow yields events as they happen, starting with the past ones that
// q.After, q.Since or q.Tail select. It reconnects without a gap. It ends when
// ctx does, or with an error once the service has stayed out of reach.
func (c *Client) Follow(ctx context.Context, q api.EventsQuery) iter.Seq2[api.Event, error] {
	return func(yield func(api.Event, error) bool) {
		stream := follower{client: c, query: q, yield: yield}
		for !stream.stopped {
			err := c.retry(ctx, false, func(server *url.URL) error { return stream.read(ctx, server) })
			if ctx.Err() != nil {
				return
			}
			if err != nil {
				yield(api.Event{}, err)
				return
			}
		}
	}
}

type follower struct {
	client  *Client
	query   api.EventsQuery
	yield   func(api.Event, error) bool
	stopped bool
}

// read follows one connection to its end, which is an error only if the
// stream never began.
func (f *follower) read(ctx context.Context, server *url.URL) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(f.client.timeout, cancel)
	defer watchdog.Stop()
	resp, err := f.client.send(ctx, server, call{
		method: http.MethodGet, path: "/v1/events", query: eventValues(f.query),
		header: http.Header{"Accept": {"text/event-stream"}},
	}, nil)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()

	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, maxEventBytes)
	began := false
	var id string
	var data []byte
	for !f.stopped && lines.Scan() {
		watchdog.Stop()
		switch field, value, _ := bytes.Cut(lines.Bytes(), []byte(": ")); {
		case string(field) == "id":
			id = string(value)
		case string(field) == "data":
			data = bytes.Clone(value)
		case len(lines.Bytes()) == 0 && id != "":
			if err := f.deliver(id, data); err != nil {
				return err
			}
			began, id, data = true, "", nil
		}
		watchdog.Reset(streamSilence)
	}
	if !began {
		return unreachable(server, fmt.Errorf("it sent no event stream (Content-Type %q)", resp.Header.Get("Content-Type")))
	}
	return nil
}

// deliver moves the cursor to id, and yields the event if the frame had one.
func (f *follower) deliver(id string, data []byte) error {
	f.query.After, f.query.Tail = id, false
	if data == nil {
		return nil
	}
	var event api.Event
	if err := json.Unmarshal(data, &event); err != nil {
		return fmt.Errorf("reading event %s: %w", id, err)
	}
	f.stopped = !f.yield(event, nil)
	return nil
}

func eventValues(q api.EventsQuery) url.Values {
	query := values("resource", q.Resource, "holder", q.Holder, "after", q.After, "limit", number(q.Limit))
	for _, eventType := range q.Types {
		query.Add("type", string(eventType))
	}
	if !q.Since.IsZero() {
		query.Set("since", q.Since.UTC().Format(time.RFC3339Nano))
	}
	if q.Tail {
		query.Set("tail", "true")
	}
	return query
}
