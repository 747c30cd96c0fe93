package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/leasefence/leasefence/internal/testkit/testgit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"leasefence": func() { os.Exit(Main()) }})
}

// scriptCommands are the commands of every script. A test file adds its own
// from init.
var scriptCommands = map[string]func(ts *testscript.TestScript, neg bool, args []string){
	// advance DURATION moves the service's clock.
	"advance": func(ts *testscript.TestScript, _ bool, args []string) {
		d, err := time.ParseDuration(args[0])
		ts.Check(err)
		scriptServer(ts).Advance(d)
	},
	"stop-service":    func(ts *testscript.TestScript, _ bool, _ []string) { scriptServer(ts).Stop() },
	"restart-service": func(ts *testscript.TestScript, _ bool, _ []string) { scriptServer(ts).Restart() },
	// capture NAME REGEXP sets a variable to the first group in the last stdout.
	"capture": func(ts *testscript.TestScript, _ bool, args []string) {
		match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
		if match == nil {
			ts.Fatalf("no match for %#q in stdout", args[1])
		}
		ts.Setenv(args[0], match[1])
	},
	// exits CODE COMMAND... is exec, for a command that must end with that code.
	"exits": func(ts *testscript.TestScript, _ bool, args []string) {
		want, err := strconv.Atoi(args[0])
		ts.Check(err)
		got := 0
		if err := ts.Exec(args[1], args[2:]...); err != nil {
			exit, ok := errors.AsType[*exec.ExitError](err)
			if !ok {
				ts.Fatalf("%v", err)
			}
			got = exit.ExitCode()
		}
		if got != want {
			ts.Fatalf("exit code %d, want %d", got, want)
		}
	},
}

type (
	serverKey struct{}
	testKey   struct{}
)

func scriptServer(ts *testscript.TestScript) *testserver.Server {
	return ts.Value(serverKey{}).(*testserver.Server)
}

// scriptTest returns the test of a script, for a command that starts a program.
func scriptTest(ts *testscript.TestScript) testing.TB { return ts.Value(testKey{}).(testing.TB) }

// TestScripts runs each script in $WORK with a service of its own. Home and the
// holders' state are outside $WORK.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:  filepath.Join("testdata", "script"),
		Cmds: scriptCommands,
		Setup: func(env *testscript.Env) error {
			tb := env.T().(testing.TB)
			server := testserver.Start(tb)
			env.Values[serverKey{}], env.Values[testKey{}] = server, tb
			env.Vars = append(env.Vars, testgit.Env()...)
			env.Setenv("HOME", tb.TempDir())
			env.Setenv("LEASEFENCE_URL", server.URL)
			env.Setenv("LEASEFENCE_STATE_DIR", tb.TempDir())
			return nil
		},
	})
}
