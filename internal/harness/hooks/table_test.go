package hooks_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/harness/hooks"
)

const shipping = `resources:
  - {name: db/migrations, database: {url_env: DATABASE_URL}, tools: [mcp__supa-base]}
  - name: staging
    commands: ["make deploy*", "fly deploy*", "npx vercel --prod", "./scripts/ship.sh", "yarn release"]
    tools: ["mcp__vercel__deploy*"]
`

func newShippingWorld(t *testing.T) *world {
	t.Parallel()
	w := newWorld(t)
	w.shared.Commit(".leasefence.yaml", shipping, "Share staging")
	w.env = append(w.env, "DATABASE_URL=sqlite:"+t.TempDir()+"/app.db")
	return w
}

// instead is the line that a denial gives.
func instead(denial string) string {
	return append(regexp.MustCompile("(?:instead:|Run) `(.*)`").FindStringSubmatch(denial), "", denial)[1]
}

func TestABoundCommandIsDeniedHoweverItIsWrittenAndTalkOfItIsNot(t *testing.T) {
	a := newShippingWorld(t).session(hooks.Claude, "a")
	a.wantDenied(true, "make deploy", "make -j 4 build deploy-eu V=1", "ls && A=1 sudo -u x timeout 9 /usr/bin/fly -a app deploy | tee log",
		`bash -lc 'cd docs; fly "deploy"'`, "echo $(fly deploy)", "c=fly; $c deploy &", "doppler run -c x -- fly deploy", "echo deploy | xargs fly",
		"pnpm dlx vercel@latest deploy --prod", "bash scripts/ship.sh", "npm run release", "docker compose exec -T web fly deploy",
		"leasefence run other -- make deploy", "leasefence run staging --shared -- make deploy", "leasefence run -- make deploy",
		"leasefence run staging -- true && make deploy", "flock lock -c 'make deploy'", "npx -c 'fly deploy'", "echo 'make deploy' | sh",
		`if true; then time \make -- 'deploy'; fi`, "bash <<E\nmake deploy\nE", "env -i nohup make deploy",
		"nix develop .#ci -c fly deploy", "nix-shell --run 'make deploy'", "script -qc 'fly deploy' /dev/null", "tmux new -d -s x 'fly deploy'",
		"podman compose run web fly deploy", "docker run --rm --network host tools fly deploy", "pixi run fly deploy", "fly deploy --dry-run=false")
	a.wantDenied(false, "fly deploy --dry-run=client", "fly deploy -help", "nix shell nixpkgs#fly", "cargo install fly deploy")
	a.wantDenied(false, "echo make deploy", `git commit -m "make deploy"`, "grep -r fly deploy", "cat <<E\nmake deploy\nE", "ls # fly deploy",
		"make -n deploy", "fly deploy --help", "fly logs deploy", "npx vercel dev", "git diff -- scripts/ship.sh", "cat scripts/ship.sh", "which fly",
		"leasefence run staging --wait 5m -- sh -c 'fly deploy'", "leasefence acquire staging && leasefence run -- make deploy")
}

func TestTheDenialGivesALineThatRunsAndHasNoSecret(t *testing.T) {
	a := newShippingWorld(t).session(hooks.Claude, "a")
	a.vars = []string{"TOKEN=secret"}
	a.write("scripts/ship.sh", "echo shipped $LEASEFENCE_RESOURCES\n")
	for command, want := range map[string]string{
		`cd docs && A=1 sh ../scripts/ship.sh "$TOKEN" | cat`: `cd docs && A=1 leasefence run staging -- sh ../scripts/ship.sh "$TOKEN" | cat`,
		"sh scripts/ship.sh; sh scripts/ship.sh":              "leasefence run staging -- sh scripts/ship.sh; leasefence run staging -- sh scripts/ship.sh",
		"eval sh scripts/ship.sh":                             "leasefence run staging -- bash -c 'eval sh scripts/ship.sh'",
		"ls\nsh scripts/ship.sh":                              "leasefence run staging -- sh scripts/ship.sh",
	} {
		if got := instead(a.judged(command)); got != want {
			t.Errorf("%s: told %s", command, got)
		}
		a.passes(a.sh(want), "shipped staging")
	}
}

func TestATaskIsJudgedByWhatIsInIt(t *testing.T) {
	a := newShippingWorld(t).session(hooks.Claude, "a")
	a.write("Makefile", strings.Join([]string{
		"RUN ?= leasefence run", "all: ship", "deploy:", "\t@$(RUN) staging \\", "\t  -- fly deploy", "deploy-eu: ; $(MAKE) deploy", "deploy-bare:", "\t./other",
		"deploy-wrong:", "\t$(RUN) docs -- ./other", "ship: build", "build:", "\t-fly deploy", "migrate:", "\tsh scripts/migrate", "loop: loop ; make loop",
		"db-again: migrate", "\tgoose up", "test:", "\tgoose up", "",
	}, "\r\n"))
	a.write("scripts/migrate", "leasefence run db/migrations -- goose up\n")
	a.write("justfile", "migrate *args:\n    leasefence run db/migrations -- goose up {{args}}\n")
	a.write("scripts/ship.sh", "exec leasefence run staging -- fly deploy\n")
	a.write("web/package.json", `{"scripts": {"db:migrate": "leasefence run db/migrations -- prisma migrate deploy",
		"reset": "prisma migrate reset", "predemo": "fly deploy", "demo": "true"}}`)
	a.wantDenied(false, "make deploy", "make deploy-eu", "make migrate", "just migrate", "make loop", "make test", "./scripts/ship.sh",
		"npm --prefix web run db:migrate", "cd web && pnpm db:migrate")
	a.wantDenied(true, "make", "make ship", "make deploy-bare", "make deploy-wrong", "make deploy RUN=echo", "make db-again", "make -C docs deploy",
		"npm run db:migrate", "cd web; yarn reset", "cd web; npm run demo")
}

func TestAShellScriptIsJudgedByWhatItsArgumentsMakeItRun(t *testing.T) {
	a := newShippingWorld(t).session(hooks.Claude, "a")
	for name, text := range map[string]string{
		"go":       "#!/usr/bin/env bash\nset -e\nif [ -f fly.toml ]; then fly deploy; fi\n",
		"outer":    "#!/bin/sh\n./go\n",
		"dev":      "ship() { fly deploy; }\ncmd=${1:-help}; shift\ncase $cmd in up|s*) ship ;; db) goose \"$@\" ;; *) echo make deploy ;; esac\n",
		"ifs":      "if [[ $1 == logs ]]; then :; elif [ \"$1\" != go ]; then :; else fly deploy; fi\n[ \"$2\" = now ] && make deploy\n",
		"again":    "[ -n \"$LEASEFENCE_TOKEN\" ] || exec leasefence run staging -- \"$0\"\nfly deploy\n",
		"reset-db": "rails db:reset\n",
		"check":    "rails db:reset\n",
		"talk":     "#!/usr/bin/env python3\nprint('make deploy')\n",
		"loop":     "./loop $1 x\n",
	} {
		a.write(name, text)
		must(t, os.Chmod(filepath.Join(a.dir, name), 0o755))
	}
	a.settle()
	a.wantDenied(true, "./go", "bash go", ". ./go", "timeout 9 ./outer", "./dev ship", "./dev db up", "./dev $(cat x)", "./ifs go", "./ifs logs now",
		"./reset-db")
	a.wantDenied(false, "./dev", "./dev logs", "./dev db status", "./ifs", "./ifs logs", "./again", "./check", "./talk", "python3 go", "cat go",
		"bash -n go", "./loop", "leasefence run staging -- ./go", "DATABASE_URL=sqlite:mine ./reset-db")
	a.passes(a.sh(instead(a.judged("./outer"))))
}

func TestWhatChangesTheDatabaseNeedsItsLease(t *testing.T) {
	w := newShippingWorld(t)
	a := w.session(hooks.Claude, "a")
	a.wantDenied(true, "python3 ./manage.py flush --no-input", "uv run python -m django loaddata x", "bundle exec bin/rails db:reset", "rake db:create db:drop",
		"supabase db reset", "npx prisma db seed", "yarn prisma migrate dev --name x", "php artisan migrate:fresh --seed", "mix ecto.reset",
		"alembic -c x.ini upgrade head", "goose -dir db postgres $URL up", "migrate -path db -database $URL drop", "./gradlew flywayClean",
		"npx knex seed:run", "npm run db:seed", "timeout 60 sh -c 'dbmate drop'", "dropdb -f app.db",
		`psql "$DATABASE_URL" -c "DROP SCHEMA public CASCADE"`, `mysql -e "truncate users" app.db`, `psql -c "DROP DATABASE IF EXISTS app.db;"`,
		"leasefence run staging -- rails db:seed", "vendor/bin/sail artisan db:wipe", "mix do ecto.drop, ecto.create", "cargo sqlx db drop",
		"symfony console doctrine:fixtures:load", "kubectl -n dev exec web -- rails db:reset")
	a.wantDenied(false, "goose -dir db create reset sql", "migrate create -ext sql drop", "rails -T db:reset", "cargo test drop")
	a.wantDenied(false, "python manage.py makemigrations", "python manage.py test flush", "rails db:migrate:status", "npx prisma migrate status",
		"alembic upgrade head --sql", "git commit -m 'goose up'", "docker compose up", "migrate create -dir db add_column", "supabase db diff",
		`psql scratch -c "DROP TABLE t"`, `psql "$DATABASE_URL" -c "SELECT 1"`, "dropdb scratch", "MIX_ENV=test mix ecto.reset",
		"DATABASE_URL=sqlite:$(mktemp) rails db:reset", "leasefence migrate apply", "leasefence run db -- rails db:reset")

	a.write("manage.py", "print('flushed')\n")
	a.passes(a.sh(instead(a.judged("python3 manage.py flush"))), "flushed")
	w.shared.Commit(".leasefence.yaml", shipping+"  - {name: logs, database: {url_env: LOGS_URL}}\n", "Add a database")
	w.wantText(a.judged("rails db:reset"), "`leasefence run --database=DATABASE_URL -- rails db:reset`", "--database=LOGS_URL")
	w.shared.Commit(".leasefence.yaml", projectFile, "Have no database")
	a.wantDenied(false, "rails db:reset")
}

func TestALeaseIsHeldAroundABoundTool(t *testing.T) {
	w := newShippingWorld(t)
	for _, h := range replayed {
		a, b := w.session(h, "a"), w.session(h, "b")
		call := func(s *session, tool string, during func()) outcome {
			return s.tool(s.named("mcp__vercel__", "mcp_vercel_")+tool, object{}, func(object) (string, int) { during(); return "", 0 })
		}
		a.passes(call(a, "deploy_app", func() {
			b.denies(call(b, "deploy", func() {}), "HELD", a.holder())
			b.passes(call(b, "list_deployments", func() {}))
			a.passes(call(a, "deploy_docs", func() {}))
			w.wantHolder("staging", a.holder())
		}))
		w.wantHolder("staging", "")

		a.passes(a.sh("leasefence acquire staging"))
		a.endTurn()
		a.passes(call(a, "deploy", func() {}))
		w.wantHolder("staging", a.holder())
		w.advance(pastTTL)
		b.passes(call(b, "deploy", func() {}), a.holder())
		for range 2 {
			a.denies(call(a, "deploy", func() {}), "FENCED")
		}
		a.passes(a.sh("leasefence state staging"))
		a.passes(call(a, "deploy", func() {}))
	}
	a := w.session(hooks.Claude, "last")
	a.send("PreToolUse", object{"tool_name": "mcp__vercel__deploy"})
	a.endTurn()
	w.wantHolder("staging", "")
	w.down.Store(true)
	w.wantText(a.send("PreToolUse", object{"tool_name": "mcp__vercel__deploy"}).denial, "UNAVAILABLE")
}

func TestEveryHarnessSpellsABoundToolItsOwnWay(t *testing.T) {
	w := newShippingWorld(t)
	first := w.session(hooks.Claude, "first")
	first.passes(first.sh("leasefence acquire staging db/migrations"))
	for h, names := range map[*hooks.Harness][]string{
		hooks.Codex:    {"mcp__supa_base__execute_sql", "mcp__supa_base2__execute_sql"},
		hooks.Copilot:  {"vercel-deploy", "other-deploy"},
		hooks.Cursor:   {"MCP:deploy_app", "MCP:search"},
		hooks.Opencode: {"vercel_deploy", "webfetch"},
		hooks.Generic:  {"mcp__vercel__deploy", "mcp__vercel__list"},
	} {
		for i, name := range names {
			event := object{"hook_event_name": "PreToolUse", "session_id": "b", "tool_name": name}
			switch h {
			case hooks.Cursor:
				event["hook_event_name"] = "preToolUse"
			case hooks.Opencode, hooks.Generic:
				event = object{"event": "before_tool", "session": "b", "tool": name}
			}
			if got := w.session(h, "b").raw(event).Raw; strings.Contains(got, "HELD") != (i == 0) {
				t.Errorf("%s, %s: %s", h.Name, name, got)
			}
		}
	}
}

func TestAClaimOutlivesTheReplyAndNotTheSession(t *testing.T) {
	w := newShippingWorld(t)
	a := w.session(hooks.Claude, "a")
	claims, others := []string{"task:42", "port:8001", "staging", "tasks/7"}, []string{"docs/new.md", "db/migrations", "NOTES.md"}
	for _, name := range append(claims, others...) {
		a.passes(a.sh("leasefence acquire --ttl 30m " + name))
	}
	a.passes(a.sh("true", func() { w.wantHolder("task:42", a.holder()) }))
	a.endTurn()
	w.advance(29 * time.Minute)
	for _, name := range claims {
		w.wantHolder(name, a.holder())
	}
	for _, name := range others {
		w.wantHolder(name, "")
	}
	a.send("SessionEnd", nil)
	for _, name := range claims {
		w.wantHolder(name, "")
	}
}

func TestTheInstructionsListTheLinesWithinABudget(t *testing.T) {
	a := newShippingWorld(t).session(hooks.Claude, "a")
	listed := a.sh("leasefence prompt")
	a.passes(listed, "`leasefence run staging -- make deploy`, `leasefence run staging -- fly deploy`", "all `commands` in", "to migrate, reset or seed")
	if len(listed.shown) > 661 {
		t.Errorf("they have %d bytes", len(listed.shown))
	}
}
