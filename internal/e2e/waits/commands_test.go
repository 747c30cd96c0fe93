//go:build unix

package waits

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/tidwall/gjson"

	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

// The groups that several scenes add to.
const (
	quick     = "`status`, `renew`, `release`, `check` and other small commands"
	taking    = "`acquire`, `seal`, `state`, `run`, `revoke`: a name or a file"
	surveys   = "`doctor`, `floor`, `timeline`"
	wholes    = "`leases`, `stats`, `backup`, `scrub`"
	listed    = "`git push`, listed; `push`; `push_branch`"
	migrating = "`migrate apply` and its kin; `apply_migration`"
	parts     = "`install` or `uninstall` of one part"
)

func plain(a *actor) func() {
	dir := a.t.TempDir()
	a.write(dir, "empty.go", "package main\n\nfunc main() {}\n")
	build := a.command("go build", "empty.go").in(dir)
	build.env = os.Environ()
	a.do(build)
	empty := a.command("func main() {}")
	empty.argv = []string{filepath.Join(dir, "empty")}
	return func() {
		a.serial++
		a.beside(empty, "`version`", a.lf("version"))
		a.time(quick, a.lf("help"), a.lf("migrate"), a.lf("prompt"), a.lf("completion", "bash"),
			a.lf("keygen", fmt.Sprint("key-", a.serial), "--keys-file", filepath.Join(dir, "keys.yaml")))
	}
}

func leases(a *actor) func() {
	return func() {
		for _, resource := range []string{"staging", plan} {
			a.time(taking, a.lf("state", resource).as(resource), a.lf("acquire", resource).as(resource))
			a.time(quick, a.lf("status").as(resource).saying(resource), a.lf("renew").as(resource), a.lf("release").as(resource))
			a.time(taking, a.lf("run", resource, "--", "true").as(resource))
		}
		grant := a.do(a.service(a.url).post("/v1/acquire", `{"resource":"staging","holder":%q}`, a.scene))
		a.time(taking, a.lf("seal").given(grant))
		a.time(quick, a.lf("check", "staging", gjson.Get(grant, "token").Raw))
		a.time(wholes, a.lf("scrub").given("I hold the lock on staging.\n"+a.planText()))
		a.do(a.lf("release"))

		a.do(a.service(a.url).post("/v1/acquire", `{"resource":"task:stuck","holder":"stuck"}`))
		a.time(taking, a.lf("revoke", "task:stuck"))
	}
}

func files(a *actor) func() {
	a.restorePlan()
	dir := a.t.TempDir()
	return func() {
		const group = "`read`, `write`"
		cp := a.command("cp", plan, filepath.Join(dir, "plan.md"))
		a.beside(cp, group, a.lf("read", plan))
		a.beside(cp, group, a.lf("write", plan).given(a.planText()).as("no lease"))
		a.do(a.lf("acquire", plan))
		a.beside(cp, group, a.lf("write", plan).given(a.planText()).as("lease held"))
		a.do(a.lf("release"))
	}
}

func history(a *actor) func() {
	return func() {
		a.time(wholes, a.lf("leases").saying("issue:1"), a.lf("stats").saying("staging"))
		a.time(surveys, a.lf("timeline", "staging").as("a name"), a.lf("timeline", "git:main").as("a branch"), a.lf("timeline").as("all"))
	}
}

func (a *actor) plainPush(branch string) step {
	return a.command("git push", "origin", "HEAD:refs/heads/"+branch).in(a.plain.Dir).saying("-> " + branch)
}

func (a *actor) fencedPush(branch string) step {
	return a.plainPush(branch).in(a.ours.Dir).running("git-remote")
}

func push(a *actor) func() {
	a.do(a.lf("state", "git:main", folder))
	return func() {
		const branch = "`acquire`, `state`: a branch"
		a.change()
		a.beside(a.plainPush("mine"), "`git push`, unlisted", a.fencedPush("mine").as("unlisted"))
		a.change()
		a.beside(a.plainPush("main"), listed, a.fencedPush("main").as("listed"))
		a.commit(a.nextMigration())
		a.beside(a.command("git diff", "--name-only", "origin/main"), "`migrate check`", a.lf("migrate check").saying("migrations: 1"))
		a.beside(a.plainPush("main"), listed, a.fencedPush("main").as("listed, with a migration"))

		fetch := a.command("git fetch").in(a.plain.Dir)
		a.beside(fetch, branch, a.lf("state", "git:main"))
		a.beside(fetch, branch, a.lf("acquire", "git:main"))
		a.change()
		a.beside(a.plainPush("main"), listed, a.fencedPush("main").as("lease held"))
		a.change()
		a.beside(a.plainPush("main"), listed, a.lf("push"))
		a.do(a.lf("release"))
	}
}

func receive(a *actor) func() {
	a.do(a.lf("state", "git:main"))
	return func() {
		a.time(parts, a.lf("install git-server", a.remote.Dir))
		a.change()
		a.beside(a.plainPush("main"), "`git push`, with receive hooks", a.fencedPush("main").as("receive hooks").running("git-receive-hook"))
		a.time(parts, a.lf("uninstall git-server", a.remote.Dir))
	}
}

// migrate applies what the folder has, which a scene of pushes may have added to.
func (a *actor) migrate() {
	a.do(a.lf("state", folder))
	a.do(a.lf("run", folder, "--", "leasefence", "migrate", "apply"))
}

// psql runs a script as a user would without us: past the proxy, unless it is under run.
func (a *actor) psql(script string) step {
	s := a.command("psql").given(script)
	s.argv = []string{testdb.PostgresProgram(a.t, "psql"), "--no-psqlrc", "--set", "ON_ERROR_STOP=1", a.db.URL}
	return s
}

// tableByPsql makes a table beside a migration that does. dropTable removes it again.
const (
	tableByPsql = "CREATE TABLE by_psql (id serial PRIMARY KEY, a text, b integer)"
	dropTable   = "DROP TABLE by_psql"
)

func database(a *actor) func() {
	a.migrate()
	return func() {
		const leasing = "`acquire`, `state`, `run`: a database"
		query := a.psql("SELECT 1")
		under := func(s step) step { return a.lf("run", append([]string{folder, "--"}, s.argv...)...).given(s.stdin) }
		a.beside(query, leasing, a.lf("state", folder))
		a.beside(query, leasing, under(query).as("a query"))
		a.beside(a.psql(tableByPsql), leasing, under(a.psql("CREATE TABLE by_run (id serial PRIMARY KEY, a text, b integer)")).as("a new table"))
		a.do(a.psql(dropTable + ", by_run"))
		a.do(a.lf("state", folder))

		a.beside(query, leasing, a.lf("acquire", folder))
		const up, down = folder + "/40000_new.up.sql", folder + "/40000_new.down.sql"
		a.write(a.dir, up, "CREATE TABLE IF NOT EXISTS new (id serial PRIMARY KEY, a text, b integer);\n")
		a.write(a.dir, down, "DROP TABLE new;\n")
		a.beside(a.psql(tableByPsql), migrating, a.lf("migrate apply").saying("40000"))
		a.beside(query, migrating, a.lf("migrate status"))
		a.beside(a.psql(dropTable+";"+tableByPsql), migrating, a.lf("migrate reapply", "40000"))
		a.beside(query, migrating, a.lf("migrate forget", "40000"))
		a.do(a.lf("migrate apply"))
		a.beside(a.psql(dropTable), migrating, a.lf("migrate rollback", "40000"))
		must(a.t, os.Remove(filepath.Join(a.dir, up)))
		must(a.t, os.Remove(filepath.Join(a.dir, down)))
		a.time(quick, a.lf("release").as("a database"))
	}
}

// install works in the plain clone, and leaves it as it was.
func install(a *actor) func() {
	a.migrate()
	a.dir = a.plain.Dir
	return func() {
		const setUp = "`init`, `install`, `uninstall`"
		must(a.t, os.Remove(filepath.Join(a.dir, ".leasefence.yaml")))
		a.time(setUp, a.lf("init"))
		a.write(a.dir, ".leasefence.yaml", projectFile)
		for _, part := range []string{"git", "postgres", "claude", "codex", "copilot", "cursor", "gemini", "opencode"} {
			a.time(parts, a.lf("install "+part), a.lf("uninstall "+part))
		}
		// These would tell the machine's own service manager.
		a.time(parts, a.lf("install service", "--dry-run").as("dry run"), a.lf("uninstall service", "--dry-run").as("dry run"))
		a.time(setUp, a.lf("install"), a.lf("uninstall"))
	}
}

func operate(a *actor) func() {
	a.migrate()
	return func() {
		a.time(surveys, a.lf("doctor"), a.lf("floor", "--from-resources"))
		copied := gjson.Get(a.time(wholes, a.lf("backup", "--json")), "path").Str
		stop := func() {}
		a.time("`serve`, until it is ready", step{name: "serve", covers: []string{"serve"}, call: func() string {
			_, server := a.start(a.t, "--data", copied)
			stop = server.Kill
			return ""
		}})
		stop()
		must(a.t, os.RemoveAll(copied))
		a.time("`demo`", a.lf("demo"))
	}
}
