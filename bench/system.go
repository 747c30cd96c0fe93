package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	etcd     = "etcd"
	postgres = "postgres"
	embedded = "embedded"
	onRedis  = "redis"
	synced   = "synced"
	bare     = "bare"
	empty    = "empty"
)

// system is a running server, and its Redis if it has one.
type system struct {
	name, dir string
	// processes are in the order of their start, so the server is last.
	processes []*process
}

// startSystem passes flags on to Leasefence.
func startSystem(ctx context.Context, o *options, name string, flags ...string) (*system, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "leasefence-bench-")
	if err != nil {
		return nil, err
	}
	front, back, data := addresses[0], addresses[1], filepath.Join(dir, "data")
	server := &process{address: front, log: filepath.Join(dir, "server.log")}
	s := &system{name: name, dir: dir, processes: []*process{server}}
	if name == onRedis || name == bare {
		s.processes = []*process{durableRedis(dir, back), server}
	}
	serve := append([]string{o.leasefence, "serve", "--listen", front}, flags...)
	switch name {
	case etcd:
		server.argv = []string{
			o.etcd, "--name", "bench", "--data-dir", data,
			"--listen-client-urls", "http://" + front, "--advertise-client-urls", "http://" + front,
			"--listen-peer-urls", "http://" + back, "--initial-advertise-peer-urls", "http://" + back,
			"--initial-cluster", "bench=http://" + back,
		}
	case postgres:
		if s.processes[0], err = durablePostgres(ctx, dir, front); err != nil {
			_ = os.RemoveAll(dir)
			return nil, err
		}
	case embedded:
		server.argv, server.env = slices.Concat(serve, []string{"--data", data}), o.env
	case onRedis:
		server.argv, server.env = slices.Concat(serve, []string{"--redis", "redis://" + back}), o.env
	default:
		server.argv = []string{self, peerCommand, name, front, back, data}
	}
	for _, p := range s.processes {
		if err := p.start(ctx); err != nil {
			s.stop()
			return nil, err
		}
		progress("%s: %s is process %d on %s", name, filepath.Base(p.argv[0]), p.proc.PID, p.address)
	}
	return s, nil
}

func durableRedis(dir, address string) *process {
	host, port, _ := net.SplitHostPort(address)
	return &process{
		address: address, log: filepath.Join(dir, "redis.log"),
		argv: []string{
			"redis-server", "--bind", host, "--port", port, "--dir", dir,
			"--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction", "--save", "",
		},
		// Redis listens while it still loads its data.
		ready: func(ctx context.Context) bool {
			client := redis.NewClient(&redis.Options{Addr: address, MaxRetries: -1})
			defer func() { _ = client.Close() }()
			return client.Ping(ctx).Err() == nil
		},
	}
}

func (s *system) server() *process { return s.processes[len(s.processes)-1] }

func (s *system) stop() {
	for _, p := range slices.Backward(s.processes) {
		p.stop(syscall.SIGTERM)
	}
	_ = os.RemoveAll(s.dir)
}

func (s *system) cpu() (total time.Duration, err error) {
	for _, p := range s.processes {
		used, err := p.cpu()
		if err != nil {
			return 0, fmt.Errorf("the CPU time of %s: %w", p.argv[0], err)
		}
		total += used
	}
	return total, nil
}
