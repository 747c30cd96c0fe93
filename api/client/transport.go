package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/leasefence/leasefence/api"
)

// call is one request, however many attempts it takes.
type call struct {
	method string
	path   string
	query  url.Values
	header http.Header
	// body is called for each attempt, so that a wait can shrink. It returns
	// what to send, and how long the server may hold the request.
	body func() (any, time.Duration)
	// once is set on a request that could do harm twice. It is repeated only
	// when it is known not to have been sent.
	once bool
}

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (T, error) {
	return do[T](ctx, c, call{method: http.MethodGet, path: path, query: query})
}

func post[T any](ctx context.Context, c *Client, path string, body any) (T, error) {
	return do[T](ctx, c, call{method: http.MethodPost, path: path, body: fixed(body)})
}

func fixed(body any) func() (any, time.Duration) {
	return func() (any, time.Duration) { return body, 0 }
}

func do[T any](ctx context.Context, c *Client, req call) (T, error) {
	var reply T
	err := c.retry(ctx, req.once, func(server *url.URL) error {
		var body any
		var wait time.Duration
		if req.body != nil {
			body, wait = req.body()
		}
		attempt, cancel := context.WithTimeout(ctx, c.timeout+wait)
		defer cancel()
		resp, err := c.send(attempt, server, req, body)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		var decoded T
		data, err := io.ReadAll(resp.Body)
		if err == nil {
			err = json.Unmarshal(data, &decoded)
		}
		if err != nil {
			return unreachable(server, fmt.Errorf("reading its reply: %w", err))
		}
		reply = decoded
		return nil
	})
	return reply, err
}

// retry runs attempt until it succeeds or fails for good. Every server is
// tried at least once, and the time allowed counts from the first failure.
func (c *Client) retry(ctx context.Context, once bool, attempt func(server *url.URL) error) error {
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, MaxInterval: time.Second, Multiplier: 2, RandomizationFactor: 0.5,
	}
	var giveUp time.Time
	first := int(c.current.Load())
	for tried := 1; ; tried++ {
		index := (first + tried - 1) % len(c.servers)
		began := time.Now()
		err := attempt(c.servers[index])
		if !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrOverloaded) {
			c.current.Store(int64(index))
			return err
		}
		c.current.Store(int64((index + 1) % len(c.servers)))
		if ctx.Err() != nil {
			return interrupted(ctx, err)
		}
		if once && !neverSent(err) {
			return err
		}
		if giveUp.IsZero() || time.Since(began) > 2*c.timeout {
			// An attempt that outlived the timeout was a wait in the queue, and what
			// ended it is a new outage.
			giveUp = time.Now().Add(c.retryFor)
		}
		if tried < len(c.servers) {
			continue
		}
		pause := pauses.NextBackOff()
		if time.Now().Add(pause).After(giveUp) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return interrupted(ctx, err)
		}
	}
}

// interrupted is the error of a call whose context ended. Running out of time
// is an outage as well as a deadline; being cancelled is not.
func interrupted(ctx context.Context, last error) error {
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case errors.Is(last, ctx.Err()):
		return last
	}
	return fmt.Errorf("%w (%w)", last, ctx.Err())
}

// send makes one attempt, and returns the response only if it is a success.
func (c *Client) send(ctx context.Context, server *url.URL, req call, body any) (*http.Response, error) {
	var payload io.Reader
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, fmt.Errorf("encoding the request: %w", err)
		}
		payload = bytes.NewReader(data)
	}
	query := url.Values{"namespace": {c.namespace}}
	maps.Copy(query, req.query)
	target := server.JoinPath(req.path)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, req.method, target.String(), payload)
	if err != nil {
		return nil, fmt.Errorf("making the request: %w", err)
	}
	maps.Copy(request.Header, req.header)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.apiKey != "" {
		request.Header.Set("Authorization", "Bearer "+c.apiKey)
	}
	resp, err := c.http.Do(request)
	if err != nil {
		return nil, unreachable(server, err)
	}
	if resp.StatusCode != http.StatusOK {
		defer func() { _ = resp.Body.Close() }()
		return nil, refusal(server, resp)
	}
	return resp, nil
}

// refusal reads a failed response. One without our error body came from
// something in between, and says nothing about leases whatever its status.
func refusal(server *url.URL, resp *http.Response) error {
	var problem api.Error
	if err := json.NewDecoder(resp.Body).Decode(&problem); err != nil || problem.Code == "" {
		hint := ""
		if server.Scheme == "http" && resp.StatusCode == http.StatusBadRequest {
			hint = "; if it serves TLS, its URL starts with https"
		}
		return unreachable(server, fmt.Errorf("it answered %s, and not as Leasefence does%s", resp.Status, hint))
	}
	if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil {
		problem.RetryAfter = time.Duration(seconds) * time.Second
	}
	return &problem
}
