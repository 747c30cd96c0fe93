// Package local is the service that a command starts when no URL is set and nothing
// listens at the default address. It is `leasefence serve` with default settings,
// apart from every terminal, and what is known of it lies beside its store.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/mod/semver"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/leasefence/leasefence/internal/agent/child"
	"github.com/leasefence/leasefence/internal/cli/version"
	"github.com/leasefence/leasefence/internal/disk"
	"github.com/leasefence/leasefence/internal/proctable"
)

// Flag is the hidden flag of `serve` that makes it the local service.
const Flag = "local"

const (
	// patience bounds a start and a stop.
	patience = 30 * time.Second
	poll     = 10 * time.Millisecond
	// logMegabytes bounds the log, and the one older log that is kept.
	logMegabytes = 5
)

// Service is the local service of the store in a folder, whether it runs or not.
type Service string

func (s Service) path(name string) string { return filepath.Join(string(s), "local", name) }

func (s Service) lock(name string) disk.Lock {
	return disk.Lock{Path: s.path(name + ".lock"), Mode: 0o600}
}

// record is what the service notes of itself.
type record struct {
	Process proctable.ID `json:"process"`
	Table   string       `json:"table"`
	build
}

// build tells which of two programs is newer.
type build struct {
	Version string    `json:"version"`
	Written time.Time `json:"written"`
}

func thisBuild() build {
	b := build{Version: version.String()}
	if path, err := os.Executable(); err == nil {
		if info, err := os.Stat(path); err == nil {
			b.Written = info.ModTime()
		}
	}
	return b
}

// newer goes by the release, and between builds of one release or of none, by the file's time.
func (b build) newer(than build) bool {
	release := func(b build) string {
		return strings.TrimSuffix(semver.Canonical(b.Version), semver.Prerelease(b.Version))
	}
	order := 0
	if semver.IsValid(b.Version) && semver.IsValid(than.Version) {
		order = semver.Compare(release(b), release(than))
	}
	return b.Version != than.Version && cmp.Or(order, b.Written.Compare(than.Written)) > 0
}

// Become makes this process the service until leave is called, and returns its log.
func (s Service) Become(ctx context.Context) (log io.Writer, leave func(), err error) {
	// A command that looks whether it runs has the lock for a moment.
	if leave, err = s.lock("running").Take(ctx, time.Second); err != nil {
		return nil, nil, err
	}
	self, _ := proctable.Find(os.Getpid())
	if err := disk.Note(s.path("service.json"), record{self.ID, proctable.Name(), thisBuild()}); err != nil {
		leave()
		return nil, nil, err
	}
	return &lumberjack.Logger{Filename: s.path("serve.log"), MaxSize: logMegabytes, MaxBackups: 1}, leave, nil
}

// Running is true from before the service listens until its store is closed.
func (s Service) Running() bool { return s.lock("running").Held() }

// alone keeps other commands from starting or stopping the service during do.
func (s Service) alone(ctx context.Context, do func() error) error {
	if err := os.MkdirAll(s.path(""), 0o700); err != nil {
		return err
	}
	unlock, err := s.lock("turn").Take(ctx, 2*patience)
	if err != nil {
		return err
	}
	defer unlock()
	return do()
}

// Stop stops the service, and reports whether it ran. Its leases stay in the store.
func (s Service) Stop(ctx context.Context) (ran bool, _ error) {
	if !s.Running() {
		return false, nil
	}
	return true, s.alone(ctx, func() error { return s.stop(ctx) })
}

func (s Service) stop(ctx context.Context) error {
	var r record
	if err := disk.Load(s.path("service.json"), &r); err != nil {
		return err
	} else if r.Table != proctable.Name() {
		return errors.New("its process cannot be seen from this container or sandbox")
	}
	if err := r.Process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		// Windows has no gentler way.
		if err := r.Process.Signal(os.Kill); err != nil {
			return err
		}
	}
	unlock, err := s.lock("running").Take(ctx, patience)
	if err != nil {
		return fmt.Errorf("process %d did not stop: %w", r.Process.PID, err)
	}
	unlock()
	return nil
}

// outdated reports whether the service that ran last is of an older build, and within reach.
func (s Service) outdated() bool {
	var r record
	return disk.Load(s.path("service.json"), &r) == nil && r.Version != "" && thisBuild().newer(r.build) && r.Table == proctable.Name()
}

// start returns once listening does, with a service of this build or a newer one.
func (s Service) start(ctx context.Context, listening func() bool) error {
	return s.alone(ctx, func() error {
		if s.Running() && s.outdated() {
			if err := s.stop(ctx); err != nil {
				return err
			}
		}
		if listening() {
			return nil
		} else if s.Running() {
			return errors.New("it runs, but is starting or stopping, or this sandbox has a network of its own")
		}
		exited, err := s.spawn()
		if err != nil {
			return err
		}
		for limit := time.After(patience); !listening(); {
			select {
			case <-exited:
				said, _ := os.ReadFile(s.path("stderr.log"))
				return fmt.Errorf("it ended with %.500q", strings.TrimSpace(string(said)))
			case <-limit:
				return fmt.Errorf("it does not listen after %s; see %s", patience, s.path("serve.log"))
			case <-time.After(poll):
			}
		}
		return nil
	})
}

func (s Service) spawn() (exited <-chan error, _ error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	stderr, err := os.OpenFile(s.path("stderr.log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = stderr.Close() }()
	cmd := exec.Command(program, "serve", "--"+Flag, "--data", string(s))
	// It is the same service whichever command starts it, and keeps none of that one's secrets.
	cmd.Dir, cmd.Stderr, cmd.Env = string(s), stderr, []string{}
	child.Detach(cmd)
	done := make(chan error, 1)
	if err = cmd.Start(); err == nil {
		go func() { done <- cmd.Wait() }()
	}
	return done, err
}
