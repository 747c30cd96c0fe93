package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// scene is one run's remote, database and checkouts. After the first error its
// steps do nothing, so that a script reads as a plain list of them.
type scene struct {
	cfg   Config
	dir   string
	start time.Time

	ctx     context.Context
	service *client.Client
	db      *scratchDB
	now     time.Duration
	// leftByB is the work that the verdict looks for.
	leftByB snapshot
	run     Run
	err     error
}

const remoteDir = "remote.git"

// perform sets the scene, plays a script and inspects what it left.
func (s *scene) perform(ctx context.Context, script func(*scene)) (_ Run, err error) {
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return Run{}, err
	}
	if s.service, err = client.New(s.clientConfig()); err != nil {
		return Run{}, err
	}
	if s.db, err = createDatabase(ctx, s.dir, s.cfg.Postgres); err != nil {
		return Run{}, err
	}
	defer func() { err = errors.Join(err, s.db.drop(ctx)) }()
	s.ctx = ctx
	s.set()
	script(s)
	s.run.Remote, s.run.Database = s.inspect().against(s.leftByB)
	if s.err != nil && ctx.Err() != nil {
		return s.run, fmt.Errorf("the demo was stopped: %w", context.Cause(ctx))
	}
	return s.run, s.err
}

func (s *scene) clientConfig() client.Config {
	// A slow disk is no reason to give up on a service in this very process.
	return client.Config{URLs: []string{s.cfg.URL}, Namespace: s.run.Namespace, Timeout: time.Minute}
}

// set makes what exists before the incident.
func (s *scene) set() {
	s.at(0)
	s.do(func() error { return errorOf(s.service.Floor(s.ctx, lastToken)) })
	s.sql(seed)
	s.git("", "init", "--quiet", "--template=", "--bare", remoteDir)
	s.git(remoteDir, "symbolic-ref", "HEAD", "refs/heads/main")

	const first = "setup"
	s.git("", "init", "--quiet", "--template=", first)
	s.write(first, project.FileName, projectFile)
	s.commit(first, "Add the project file")
	s.git(first, "push", "--quiet", "../"+remoteDir, "HEAD:refs/heads/main")
	for _, holder := range []string{holderA, holderB} {
		s.git("", "clone", "--quiet", "--template=", remoteDir, holder)
		s.git(holder, "checkout", "--quiet", "-b", branch)
	}
}

func (s *scene) do(step func() error) {
	if s.err == nil {
		s.err = step()
	}
}

func errorOf[T any](_ T, err error) error { return err }

// at moves the service's clock.
func (s *scene) at(now time.Duration) {
	s.now = now
	s.cfg.Clock.hold(s.start.Add(now))
}

func (s *scene) say(holder, format string, args ...any) {
	s.run.Steps = append(s.run.Steps, Step{AtMs: s.now.Milliseconds(), Holder: holder, Action: fmt.Sprintf(format, args...)})
}

// try records what comes of a stale attempt of agent-A's, and lets a moment pass.
func (s *scene) try(action string, attempt func() error) {
	defer s.at(s.now + aTries)
	s.do(func() error {
		step := Step{AtMs: s.now.Milliseconds(), Holder: holderA, Action: action, Outcome: OutcomeAccepted}
		err := attempt()
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeFenced {
			step.Outcome, step.Reason, err = OutcomeFenced, refusal.Reason, nil
		}
		s.run.Steps = append(s.run.Steps, step)
		return cmp.Or(s.err, err)
	})
}

// git runs in one of the scene's folders, as the author of that name.
func (s *scene) git(folder string, args ...string) (output string) {
	s.do(func() (err error) {
		g := gitcmd.Git{Dir: filepath.Join(s.dir, folder), Options: []string{"-c", "user.name=" + folder, "-c", "user.email=demo@example.invalid"}}
		output, err = g.Run(s.ctx, args...)
		return err
	})
	return output
}

func (s *scene) sql(script string) {
	s.do(func() error { return errorOf(s.db.pool.ExecContext(s.ctx, script)) })
}

func (s *scene) write(checkout, name, content string) {
	path := filepath.Join(s.dir, checkout, name)
	s.do(func() error { return os.MkdirAll(filepath.Dir(path), 0o700) })
	s.do(func() error { return os.WriteFile(path, []byte(content), 0o600) })
}

func (s *scene) commit(checkout, subject string) {
	s.git(checkout, "add", "--all")
	s.git(checkout, "commit", "--quiet", "--message", subject)
}

// draft commits a migration in a holder's checkout.
func (s *scene) draft(holder, name, up, subject string) {
	s.write(holder, filepath.Join(migrations, name+".up.sql"), up)
	s.write(holder, filepath.Join(migrations, name+".down.sql"), down)
	s.commit(holder, subject)
}

// Clock is the service's clock. It stands where the script puts it, so the
// story is the same on a slow machine, and is the real one before and after.
type Clock struct{ held atomic.Pointer[time.Time] }

// Now returns the time.
func (c *Clock) Now() time.Time {
	if held := c.held.Load(); held != nil {
		return *held
	}
	return time.Now()
}

func (c *Clock) hold(at time.Time) { c.held.Store(&at) }

func (c *Clock) release() { c.held.Store(nil) }
