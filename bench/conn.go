package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	leanClient  = "lean"
	stockClient = "net/http"
)

// conn is one client's kept-alive HTTP connection. It closes with its context.
type conn struct {
	send func(method, path, body string) (*http.Response, error)
	body bytes.Buffer
}

func dial(ctx context.Context, s *system, client string) (*conn, error) {
	address := s.server().address
	if client == stockClient {
		return dialStock(ctx, address), nil
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	replies := bufio.NewReader(socket)
	return &conn{send: func(method, path, body string) (*http.Response, error) {
		if err := socket.SetDeadline(time.Now().Add(patience)); err != nil {
			return nil, err
		}
		const request = "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
		if _, err := fmt.Fprintf(socket, request, method, path, address, len(body), body); err != nil {
			return nil, err
		}
		return http.ReadResponse(replies, nil)
	}}, nil
}

func dialStock(ctx context.Context, address string) *conn {
	client := &http.Client{Transport: &http.Transport{ResponseHeaderTimeout: patience}}
	context.AfterFunc(ctx, client.CloseIdleConnections)
	return &conn{send: func(method, path, body string) (*http.Response, error) {
		req, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, strings.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header.Set("Content-Type", "application/json")
		return client.Do(req)
	}}
}

// call returns the body of a reply with the wanted status, good until the next call.
func (c *conn) call(method, path, body string, want int) ([]byte, error) {
	reply, err := c.send(method, path, body)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	defer func() { _ = reply.Body.Close() }()
	c.body.Reset()
	if _, err := c.body.ReadFrom(io.LimitReader(reply.Body, 16<<20)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if reply.StatusCode != want {
		return nil, fmt.Errorf("%s answered %d, not %d: %.500s", path, reply.StatusCode, want, c.body.Bytes())
	}
	return c.body.Bytes(), nil
}
