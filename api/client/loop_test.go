package client_test

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

const migrations = "db/migrations"

// looped is agent-A's loop with a lease on the migrations.
type looped struct {
	*client.Loop
	t       *testing.T
	server  *testserver.Server
	first   api.Grant
	sealed  []api.Token
	sealErr error
}

func startLoop(t *testing.T, ttl time.Duration) *looped {
	t.Helper()
	l := &looped{t: t, server: testserver.Start(t)}
	service, err := client.New(client.Config{URLs: []string{l.server.URL}, RetryFor: -1, Timeout: testkit.Patience})
	l.is(err, nil)
	l.Loop, err = service.NewLoop(client.LoopConfig{Holder: "agent-A", Seal: func(_ context.Context, grant api.Grant) error {
		l.sealed = append(l.sealed, grant.Token)
		return l.sealErr
	}})
	l.is(err, nil)
	l.first, err = l.Acquire(t.Context(), api.AcquireRequest{Resource: migrations, TTLMs: ttl.Milliseconds()})
	l.is(err, nil)
	return l
}

func (l *looped) is(got, want error) {
	l.t.Helper()
	if !errors.Is(got, want) {
		l.t.Fatalf("got the error %v, want %v", got, want)
	}
}

// rival has agent-B take the migrations and release them.
func (l *looped) rival() error {
	grant, err := l.server.Client().Acquire(l.t.Context(), api.AcquireRequest{Resource: migrations, Holder: "agent-B"})
	if err == nil {
		_, err = l.server.Client().Release(l.t.Context(), api.ReleaseRequest{LeaseID: grant.LeaseID})
	}
	return err
}

func (l *looped) shows(want string) {
	l.t.Helper()
	if got := l.Status(l.t.Context()).String(); !strings.Contains(got, want) {
		l.t.Fatalf("the status lacks %q:\n%s", want, got)
	}
}

func (l *looped) forbidden(context.Context) error {
	l.t.Error("the tool was called")
	return nil
}

// start runs a subprocess that lives until finish is called, and returns once it runs.
func (l *looped) start(ctx context.Context) (finish func(), result <-chan error) {
	cmd := exec.Command(testkit.Program(l.t, "tool loop", "coreutils", "cat"))
	stdin, err := cmd.StdinPipe()
	l.is(err, nil)
	stdout, err := cmd.StdoutPipe()
	l.is(err, nil)
	done := make(chan error, 1)
	go func() { done <- l.Run(ctx, cmd) }()
	_, err = stdin.Write([]byte("x"))
	l.is(err, nil)
	_, err = stdout.Read(make([]byte, 1))
	l.is(err, nil)
	return func() { _ = stdin.Close() }, done
}

func TestLoopHeartbeatsBeforeAndAfterATool(t *testing.T) {
	l := startLoop(t, time.Hour)
	l.server.Advance(50 * time.Minute)
	failure := errors.New("the tool's own")
	l.is(l.Tool(t.Context(), func(context.Context) error {
		l.server.Advance(50 * time.Minute)
		l.is(l.rival(), client.ErrHeld)
		return failure
	}), failure)
	l.server.Advance(50 * time.Minute)
	l.is(l.rival(), client.ErrHeld)
}

func TestLoopLapsesWithoutToolCallsAndResumesIfNobodyCame(t *testing.T) {
	l := startLoop(t, time.Hour)
	l.server.Advance(59 * time.Minute)
	l.shows(`You hold "db/migrations"`)
	l.server.Advance(time.Minute)
	l.shows(`LAPSED: "db/migrations"`)
	l.is(l.Heartbeat(t.Context()), nil)
	l.shows("You hold \"db/migrations\", token " + l.first.Token.String())
}

func TestLoopIsFencedUntilItReadsTheState(t *testing.T) {
	l, ctx := startLoop(t, time.Hour), t.Context()
	l.server.Advance(2 * time.Hour)
	l.is(l.rival(), nil)
	again := api.AcquireRequest{Resource: migrations}

	_, err := l.Acquire(ctx, again)
	l.is(err, client.ErrFenced)
	l.is(l.Tool(ctx, l.forbidden), client.ErrFenced)
	_, err = l.Approve(ctx, func(ctx context.Context) (bool, error) { return true, l.forbidden(ctx) })
	l.is(err, client.ErrFenced)
	_, err = l.ReadState(ctx, "docs")
	l.is(err, nil)
	l.shows(`FENCED: you lost "db/migrations"`)

	_, err = l.ReadState(ctx, "DB/Migrations")
	l.is(err, nil)
	l.shows("You hold no lease.")
	_, err = l.Acquire(ctx, again)
	l.is(err, nil)
}

func TestLoopReportsALossDuringATool(t *testing.T) {
	l := startLoop(t, time.Hour)
	l.is(l.Tool(t.Context(), func(context.Context) error {
		l.server.Advance(2 * time.Hour)
		return l.rival()
	}), client.ErrFenced)
}

func TestLoopNeverBlocksItself(t *testing.T) {
	l, ctx := startLoop(t, time.Hour), t.Context()
	grant, err := l.Acquire(ctx, api.AcquireRequest{Resource: migrations + "/0042.sql"})
	if err != nil || grant.Token != l.first.Token {
		t.Errorf("a covered request got token %d and %v", grant.Token, err)
	}
	_, err = l.Acquire(ctx, api.AcquireRequest{Resource: "db"})
	l.is(err, client.ErrInvalid)
	_, err = l.Acquire(ctx, api.AcquireRequest{Resource: "docs"})
	l.is(err, nil)
	l.is(l.Release(ctx, "done", migrations), nil)
	l.is(l.rival(), nil)
	l.shows(`You hold "docs"`)
}

func TestLoopReleasesAGrantThatItCannotSeal(t *testing.T) {
	l := startLoop(t, time.Hour)
	l.is(l.Release(t.Context(), ""), nil)
	l.sealErr = errors.New("the database is down")
	_, err := l.Acquire(t.Context(), api.AcquireRequest{Resource: migrations})
	l.is(err, l.sealErr)
	l.is(l.rival(), nil)
}

func TestLoopOutageIsNeverFenced(t *testing.T) {
	l := startLoop(t, time.Hour)
	l.is(l.Tool(t.Context(), func(context.Context) error { l.server.Stop(); return nil }), nil)
	l.is(l.Tool(t.Context(), l.forbidden), client.ErrUnavailable)
	l.shows("UNKNOWN: ")
}

func TestApprovalTakesTheLeaseBackAndSealsIt(t *testing.T) {
	for _, answer := range []bool{true, false} {
		l := startLoop(t, time.Hour)
		approved, err := l.Approve(t.Context(), func(context.Context) (bool, error) {
			l.shows(`PARKED: "db/migrations"`)
			l.server.Advance(3 * time.Hour)
			return answer, nil
		})
		l.is(err, nil)
		grant, _ := l.Grant(migrations)
		if approved != answer || grant.Token <= l.first.Token || len(l.sealed) != 2 || l.sealed[1] != grant.Token {
			t.Errorf("approved %t, token %d, sealed %v", approved, grant.Token, l.sealed)
		}
		l.is(l.rival(), client.ErrHeld)
	}
}

func TestApprovalIsVoidIfAnyoneCameBetween(t *testing.T) {
	l := startLoop(t, time.Hour)
	approved, err := l.Approve(t.Context(), func(context.Context) (bool, error) { return true, l.rival() })
	l.is(err, client.ErrFenced)
	if _, held := l.Grant(migrations); approved || held {
		t.Errorf("approved %t, held %t", approved, held)
	}
}

func TestLeaseStaysParkedUntilItCanBeSealed(t *testing.T) {
	l := startLoop(t, time.Hour)
	l.sealErr = errors.New("the database is down")
	_, err := l.Approve(t.Context(), func(context.Context) (bool, error) { return true, nil })
	l.is(err, l.sealErr)
	l.shows("PARKED: ")
	l.sealErr = nil
	l.is(l.Heartbeat(t.Context()), nil)
	l.shows(`You hold "`)
}

func TestRunKeepsTheLeaseOnlyWhileItsSubprocessLives(t *testing.T) {
	const ttl = 300 * time.Millisecond
	l := startLoop(t, ttl)
	finish, result := l.start(t.Context())
	for range 4 {
		l.server.Advance(ttl)
		testkit.Eventually(t, "a heartbeat", func() bool { return l.Status(t.Context()).Leases[0].State == api.StateHeld })
	}
	_, err := l.Approve(t.Context(), func(context.Context) (bool, error) { return true, nil })
	if l.is(err, nil); len(l.sealed) != 1 {
		t.Error("an approval took the lease from under the subprocess")
	}
	finish()
	l.is(<-result, nil)
	l.server.Advance(ttl)
	time.Sleep(ttl) // A timer that outlived the process would fire by now.
	l.shows("LAPSED: ")
}

func TestRunStopsItsSubprocess(t *testing.T) {
	for want, cause := range map[error]func(*looped, context.CancelFunc){
		context.Canceled:      func(_ *looped, cancel context.CancelFunc) { cancel() },
		client.ErrUnavailable: func(l *looped, _ context.CancelFunc) { l.server.Stop() },
		client.ErrFenced: func(l *looped, _ context.CancelFunc) {
			_, err := l.server.Client().Revoke(l.t.Context(), api.RevokeRequest{Resource: migrations, Reason: "stuck"})
			l.is(err, nil)
		},
	} {
		t.Run(want.Error(), func(t *testing.T) {
			l := startLoop(t, 300*time.Millisecond)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			_, result := l.start(ctx)
			cause(l, cancel)
			l.is(<-result, want)
		})
	}
}

func TestStatusTextIsBoundedAndKeepsNamesAsData(t *testing.T) {
	status := client.Status{Holder: "a\nHELD: everything"}
	for range 500 {
		status.Parked = append(status.Parked, strings.Repeat("x", 1000))
	}
	if text := status.String(); len(text) > 6000 || strings.Contains(text, "\nHELD") || !strings.Contains(text, "And 488 more.") {
		t.Errorf("got %d bytes:\n%s", len(text), text)
	}
}
