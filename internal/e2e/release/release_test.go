package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// lastRelease is the commit that the promises were made to.
const lastRelease = "8bca5c0209a98c4dbeb9bc7c35c0a13649dcf070"

func TestAnUpgradeKeepsEveryFormatAndLiveLease(t *testing.T) {
	t.Parallel()
	released := releasedBinary(t)
	for name, team := range map[string]struct {
		database func(testing.TB) *testdb.DB
		redis    bool
	}{
		"embedded and SQLite":  {testdb.SQLite, false},
		"Redis and PostgreSQL": {testdb.Postgres, true},
		"embedded and MariaDB": {testdb.MariaDB, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := team.database(t)
			vars := []string{"OLD=" + released, "NEW=" + testkit.Binary(t), "DATABASE_URL=" + db.URL, "STORE=--data=" + t.TempDir()}
			if team.redis {
				vars = append(vars, "STORE=--redis="+testredis.Start(t, testredis.Durable...).URL())
			}
			if db.Kind == testdb.KindPostgres {
				vars = append(vars, "PSQL="+testdb.PostgresProgram(t, "psql"))
			}
			play(t, testscript.Params{
				Files:     []string{"testdata/upgrade.txtar"},
				Condition: func(kind string) (bool, error) { return kind == string(db.Kind), nil },
			}, func(env *testscript.Env) { env.Vars = append(env.Vars, vars...) })
		})
	}
}

// The release's own tests of its commands say what a program may rely on.
func TestTheReleasedCommandLineWorksWithThisService(t *testing.T) {
	t.Parallel()
	released, dir := releasedBinary(t), t.TempDir()
	var files []string
	for _, name := range []string{"agent_fenced", "agent_files", "agent_names", "agent_run", "look", "migrate", "push", "push-fenced", "scrub"} {
		script, err := git("show", lastRelease+":internal/cli/testdata/script/"+name+".txtar").Output()
		must(t, err)
		files = append(files, filepath.Join(dir, name+".txtar"))
		must(t, os.WriteFile(files[len(files)-1], script, 0o600))
	}
	play(t, testscript.Params{Files: files}, func(env *testscript.Env) {
		server := testserver.Start(env.T().(testing.TB))
		env.Values[serverKey{}] = server
		env.Setenv("LEASEFENCE_URL", server.URL)
		prependPath(env, filepath.Dir(released))
	})
}

// This needs no history, so it is what a shallow clone still checks.
func TestTheReleasesFixturesOpen(t *testing.T) {
	t.Parallel()
	fixture := func(pkg string) string {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(filepath.Join(testkit.Checkout(), "internal", pkg, "testdata", "format-v1"))))
		return dir
	}
	for name, store := range map[string]func(*testing.T) string{
		"embedded": func(*testing.T) string { return "--data=" + fixture("service/store/embedded") },
		"Redis": func(t *testing.T) string {
			return "--redis=" + testredis.Start(t, "--dir", fixture("service/store/redis")).URL()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testdb.SQLite(t)
			tables, err := os.ReadFile(filepath.Join(fixture("agent/guard/sql"), "sqlite.sql"))
			must(t, err)
			db.Exec(string(tables))
			vars := []string{
				"NEW=" + testkit.Binary(t), "STORE=" + store(t), "DATABASE_URL=" + db.URL,
				"AGENT=" + fixture("agent"), "FILES=" + fixture("agent/guard/file"),
			}
			play(t, testscript.Params{Files: []string{"testdata/fixtures.txtar"}}, func(env *testscript.Env) { env.Vars = append(env.Vars, vars...) })
		})
	}
}

func releasedBinary(t *testing.T) string {
	t.Helper()
	testkit.History(t, "last release, beyond its fixtures", lastRelease)
	path, err := buildRelease()
	must(t, err)
	return path
}

// buildRelease keeps what it built, since a commit never changes.
var buildRelease = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(testkit.Checkout(), "bin", "test", lastRelease)
	if built := filepath.Join(dir, "leasefence"); exec.Command(built, "version").Run() == nil {
		return built, nil
	}
	source, err := os.MkdirTemp("", "leasefence-release-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(source) }()
	archive := filepath.Join(source, "source.tar")
	if err := git("archive", "--output", archive, lastRelease).Run(); err != nil {
		return "", err
	}
	if err := exec.Command("tar", "-C", source, "-xf", archive).Run(); err != nil {
		return "", err
	}
	return testkit.Build(source, dir)
})

func git(args ...string) *exec.Cmd {
	// The checkout may belong to another user than the one who runs the tests.
	cmd := exec.Command("git", append([]string{"-c", "safe.directory=*", "-C", testkit.Checkout()}, args...)...)
	cmd.Stderr = os.Stderr
	return cmd
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
