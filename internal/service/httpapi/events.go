package httpapi

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
)

// keepAliveEvery is the longest that a stream is silent.
const keepAliveEvery = 15 * time.Second

func (h *handler) events(c *call) (any, error) {
	q := api.EventsQuery{Resource: c.query.Get("resource"), Holder: c.query.Get("holder"), After: c.query.Get("after")}
	for _, list := range c.query["type"] {
		for name := range strings.SplitSeq(list, ",") {
			if name = strings.ToLower(strings.TrimSpace(name)); name != "" {
				q.Types = append(q.Types, api.EventType(name))
			}
		}
	}
	var badLimit, badSince, badTail error
	q.Limit, badLimit = c.limit()
	q.Since, badSince = c.moment("since")
	if text := c.query.Get("tail"); text != "" {
		if q.Tail, badTail = strconv.ParseBool(text); badTail != nil {
			badTail = api.Invalidf("tail", "%.40q is neither true nor false", text)
		}
	}
	if err := cmp.Or(badLimit, badSince, badTail); err != nil {
		return nil, err
	}
	if strings.Contains(c.r.Header.Get("Accept"), "text/event-stream") {
		return nil, h.stream(c, q)
	}
	return h.service.Events(c.ctx, c.caller, q)
}

// moment reads a time, or a duration before now.
func (c *call) moment(name string) (time.Time, error) {
	text := strings.TrimSpace(c.query.Get(name))
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return time.Now().Add(-ago), nil
	}
	// The + of an offset arrives as a space unless it was escaped.
	at, err := time.Parse(time.RFC3339Nano, strings.ToUpper(strings.ReplaceAll(text, " ", "+")))
	if err != nil {
		return at, api.Invalidf(name, "%.40q is neither a time such as 2026-01-31T14:26:00Z nor a duration such as 15m", text)
	}
	return at, nil
}

// stream serves server-sent events. It returns an error only if it never began.
func (h *handler) stream(c *call, q api.EventsQuery) error {
	if err := c.enter(&h.streams); err != nil {
		return err
	}
	h.metrics.Streams.Inc()
	defer h.metrics.Streams.Dec()
	if last := c.r.Header.Get("Last-Event-ID"); last != "" {
		q.After, q.Tail = last, false
	}
	var lastWrite time.Time
	var frames bytes.Buffer
	err := h.service.Follow(c.ctx, c.caller, q, func(page api.EventPage) error {
		if err := h.withdrawn(c); err != nil {
			return err
		}
		frames.Reset()
		for _, event := range page.Events {
			fmt.Fprintf(&frames, "id: %s\ndata: ", event.ID)
			appendJSON(&frames, event)
			frames.WriteByte('\n')
		}
		if len(page.Events) == 0 {
			if time.Since(lastWrite) < keepAliveEvery {
				return nil
			}
			// A frame without data is no event, but moves the reader's Last-Event-ID.
			fmt.Fprintf(&frames, "id: %s\n\n", page.Next)
		}
		if lastWrite.IsZero() {
			c.w.Header().Set("Content-Type", "text/event-stream")
			c.w.Header().Set("Cache-Control", "no-store")
			c.w.Header().Set("X-Accel-Buffering", "no")
		}
		lastWrite = time.Now()
		h.allowWrite(c)
		if _, err := c.w.Write(frames.Bytes()); err != nil {
			return err
		}
		return http.NewResponseController(c.w).Flush()
	})
	if lastWrite.IsZero() {
		return err
	}
	h.allowWrite(c)
	return nil
}
