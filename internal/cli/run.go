package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/child"
	"github.com/leasefence/leasefence/internal/agent/project/detect"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/holder"
)

// The exit codes that a shell gives for a command that did not start.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

const runDetails = `

On Linux and macOS, the next exclusive holder on this machine finds a stale command in the state
folder. It kills its process group, its descendants, and any process with its id in
LEASEFENCE_RUN_IDS. If one will not end within 10 s, as under sudo, that acquire is UNAVAILABLE and
names it. It spares a reader, a lapsed lease that nobody has taken, its own ancestors, and what a
finished command left in the background.

With a database, the command connects through a proxy:

  - A variable from the nearest .env is set only if nothing else in the project could give it
    another value: an env file such as .env.test, a Makefile, a test runner's settings, or a program
    that has a URL as its default and does not load .env itself. The search skips templates, and
    below the second level stops at 1,000 folders.
  - With several variables, --database=VARIABLE names one. PGOPTIONS carries the lease to any triggers.
  - A request that may drop a PostgreSQL session's advisory locks or application_name gets the lease's
    mark as a comment in front. On MySQL, RELEASE_ALL_LOCKS() must end its request.
  - PGHOST, MYSQL_HOST and their kin are left alone if they name another server or user, or if
    another server's URL depends on them.
  - The database's URL is refused if it is inside a longer argument.
  - The proxy stands in for the server's certificate only if it has verified that, with the URL's
    root or NODE_EXTRA_CA_CERTS. Otherwise a tool that verifies refuses it, as it would the server.
  - A folder of migrations that the project file does not list is refused, with the line to add.

While the command runs, a release from another shell is refused, and one from inside it takes effect
at the end. Signals and the terminal reach the command, and Ctrl-Z stops the heartbeats too.

For a forward_only resource, a commit counts from the start of its command, even one that fails. A
checkout that has all its changes, as after a squash or a rebase, passes with git 2.38 or later. A
shallow clone is deepened to tell.`

func runCommand() *cobra.Command {
	var req agent.RunRequest
	var fresh bool
	cmd := &cobra.Command{
		Use:   "run [RESOURCE...] -- COMMAND...",
		Short: "Run a command under a lease, with heartbeats while it lives",
		Long: "Take and seal a lease, run the command with LEASEFENCE_TOKEN set, and release the lease after it.\n" +
			"With no resource, heartbeat the leases that this holder has. The exit code is the command's.\n" +
			"If the lease is lost, the command and all that it started are ended, and the exit code is 77." + runDetails,
		Example: "  leasefence run db/migrations --wait 5m -- make migrate\n  leasefence run -- go test ./...",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash < 0 || dash == len(args) {
				return errors.New("give the command after --")
			} else if dash == 0 && !cmd.Flags().Changed("database") && (fresh || req.Shared || req.Any || req.TTL != 0 || req.Wait != 0 || req.Purpose != "") {
				return errors.New("--fresh, --shared, --any, --ttl, --wait and --purpose need a resource")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			a, err := openRunner(cmd, fresh)
			if err != nil {
				return err
			}
			if fresh {
				defer func() { _ = a.Forget() }()
			}
			req.Command = args[cmd.ArgsLenAtDash():]
			if req.Resources, err = withOwnDatabase(cmd, a, args[:cmd.ArgsLenAtDash()]); err != nil {
				return err
			}
			return runUnderLease(cmd, a, req, args[cmd.ArgsLenAtDash():])
		},
	}
	config.AddClientFlags(cmd.Flags())
	addAcquireFlags(cmd, &req.AcquireRequest)
	addOwnDatabaseFlag(cmd, "lease the database that the project's variable names, without its folder")
	cmd.Flags().BoolVar(&fresh, "fresh", false, "act as a new holder, for a job that reads everything anew itself")
	cmd.Flags().BoolVar(&req.TakeOver, "take-over", false, "allow a command to undo others' work: by a reset of their migration, or from a commit behind a forward_only resource")
	return cmd
}

func openRunner(cmd *cobra.Command, fresh bool) (*agent.Agent, error) {
	opts, err := agentOptions(cmd)
	if err != nil {
		return nil, err
	}
	a, err := agent.Open(opts)
	if err != nil || !fresh {
		return a, err
	}
	suffix := "#" + strings.ToLower(rand.Text()[:10])
	opts.Holder = api.Clip(a.Holder, api.MaxHolderBytes-len(suffix)) + suffix
	return agent.Open(opts)
}

func runUnderLease(cmd *cobra.Command, a *agent.Agent, req agent.RunRequest, argv []string) error {
	// A mistyped command should not take a lease from a holder that has lapsed.
	if _, err := exec.LookPath(argv[0]); err != nil {
		return notStarted(cmd, err)
	}
	// The command would migrate with no fence. A name that is wrong in itself is refused later.
	named, _ := a.Project.Names(req.Resources)
	if unlisted := detect.Unlisted(a.Project, holder.Resources(named).Names()); unlisted != nil {
		return api.Errorf(api.CodeInvalid, "the command did not start: %s", strings.Join(unlisted, " "))
	}
	signals := make(chan os.Signal, 8)
	child.Notify(signals)
	defer signal.Stop(signals)
	run, err := startRun(cmd.Context(), a, req, signals)
	if err != nil {
		return err
	}
	if argv, err = run.Argv(argv); err != nil {
		_ = run.Finish(cmd.Context())
		return err
	}
	warn := func() {
		if len(run.Warnings) == 0 || isMigrate(cmd, argv) {
			return
		}
		for _, warning := range run.Warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", warning)
		}
	}
	warn()
	defer warn()
	command := exec.Command(argv[0], argv[1:]...)
	command.Env = append(append(os.Environ(), flagVariables(cmd)...), run.Env...)
	var process *child.Process
	err = run.Start(func() (pid int, err error) {
		if process, err = child.Start(command, signals); err != nil {
			return 0, notStarted(cmd, err)
		}
		return process.PID(), nil
	})
	if err != nil {
		return orFenced(err, run.Finish(cmd.Context()))
	}
	return supervise(cmd, run, process)
}

// supervise keeps the lease for as long as the command lives, and the command for
// no longer than the lease.
func supervise(cmd *cobra.Command, run *agent.Run, process *child.Process) error {
	end := func() {
		process.End()
		if err := run.EndCommand(cmd.Context()); err != nil {
			report(cmd, cmd.ErrOrStderr(), err)
		}
	}
	alive, ended := context.WithCancel(cmd.Context())
	defer ended()
	go func() {
		<-process.Done()
		ended()
	}()
	if reason := run.Watch(alive); reason != nil {
		end()
		reason = orFenced(reason, run.Finish(cmd.Context()))
		return fmt.Errorf("%w\nThe command was stopped, and its work may be unfinished", reason)
	}
	code := process.Code()
	err := run.Finish(cmd.Context())
	if refusal, fenced := holder.RefusalOf(err); fenced {
		if end(); refusal.Reason == api.ReasonChanged {
			return err
		}
		return fmt.Errorf("%w\nThe command ended with exit code %d, but may have run without the lease or been cut short", err, code)
	} else if err != nil {
		report(cmd, cmd.ErrOrStderr(), err)
	}
	if code != 0 {
		run.Warnings = append(run.Warnings, run.Failed...)
	}
	return exitStatus(code)
}

// orFenced prefers a FENCED that came later to a reason that is none.
func orFenced(reason, later error) error {
	if errors.Is(later, api.ErrFenced) && !errors.Is(reason, api.ErrFenced) {
		return later
	}
	return reason
}

// isMigrate reports whether a command is this program's migrate, which is fenced
// without the proxy, so that the warnings about other tools do not apply.
func isMigrate(cmd *cobra.Command, argv []string) bool {
	path, _ := exec.LookPath(argv[0])
	own, _ := os.Executable()
	given, _ := os.Stat(path)
	self, _ := os.Stat(own)
	if !os.SameFile(given, self) {
		return false
	}
	sub, _, err := newRoot(argv[1:]...).Find(argv[1:])
	return err == nil && strings.HasPrefix(sub.CommandPath(), cmd.Root().Name()+" migrate")
}

// startRun gives up its place in the queue on a signal.
func startRun(ctx context.Context, a *agent.Agent, req agent.RunRequest, signals <-chan os.Signal) (*agent.Run, error) {
	waiting, cancel := context.WithCancel(ctx)
	caught := make(chan os.Signal, 1)
	go func() {
		defer close(caught)
		select {
		case sig := <-signals:
			caught <- sig
			cancel()
		case <-waiting.Done():
		}
	}()
	clearLine := showQueue(waiting, a, req.AcquireRequest)
	run, err := a.StartRun(waiting, req)
	clearLine()
	cancel()
	if sig := <-caught; sig != nil {
		if err == nil {
			_ = run.Finish(ctx)
		}
		return nil, exitStatus(child.SignalCode(sig))
	}
	return run, err
}

func notStarted(cmd *cobra.Command, err error) error {
	report(cmd, cmd.ErrOrStderr(), fmt.Errorf("the command did not start: %w", err))
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitStatus(exitNotFound)
	}
	return exitStatus(exitCannotRun)
}

// flagVariables hands on the settings that were given as flags, so that a
// leasefence inside the command finds the same service and the same state.
func flagVariables(cmd *cobra.Command) []string {
	var env []string
	for name, isPath := range map[string]bool{"url": false, "api-key": false, "state-dir": true, "ca-file": true, "config": true} {
		flag := cmd.Flags().Lookup(name)
		if flag == nil || !flag.Changed {
			continue
		}
		value := flag.Value.String()
		if list, err := cmd.Flags().GetStringSlice(name); err == nil {
			value = strings.Join(list, ",")
		}
		if abs, err := filepath.Abs(value); isPath && value != "" && err == nil {
			value = abs
		}
		env = append(env, "LEASEFENCE_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"="+value)
	}
	return env
}
