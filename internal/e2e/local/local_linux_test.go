package local

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/proctable"
	"github.com/leasefence/leasefence/internal/testkit"
)

// machine has the program, a project and nothing else.
type machine struct {
	*testing.T
	home string
}

func on(t *testing.T, test func(m machine)) {
	testkit.Isolated(t, func() {
		m := machine{t, t.TempDir()}
		m.gives(0, "", "touch .leasefence.yaml")
		defer m.gives(0, "", "leasefence serve --stop")
		test(m)
	})
}

func (m machine) start(script string) *testkit.Process {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = m.home, []string{"HOME=" + m.home, "PATH=" + filepath.Dir(testkit.Binary(m)) + ":" + os.Getenv("PATH")}
	return testkit.Start(m, cmd)
}

func (m machine) gives(code int, output, script string) {
	m.Helper()
	p := m.start(script)
	select {
	case <-p.Exited():
	case <-time.After(testkit.Patience):
		m.Fatal("it did not end: ", script)
	}
	if got := p.Cmd.ProcessState.ExitCode(); got != code || !strings.Contains(p.Output(), output) {
		m.Fatalf("exit code %d, want %d and %q", got, code, output)
	}
}

// services returns the program's processes, while no command runs.
func (m machine) services(want int) (ids []proctable.ID) {
	m.Helper()
	testkit.Eventually(m, "that many services", func() bool {
		ids = nil
		for _, p := range proctable.All() {
			if p.Name == "leasefence" && !p.Ended {
				ids = append(ids, p.ID)
			}
		}
		return len(ids) == want
	})
	return ids
}

const notes = ".local/share/leasefence/local/"

func TestAMakefileWorksWhereNoServiceWasStarted(t *testing.T) {
	on(t, func(m machine) {
		testkit.Program(t, "default address", "make", "make")
		m.gives(0, "No service", "leasefence version; leasefence prompt; leasefence serve --stop")
		m.services(0)
		// A pipe that the service kept open would never end.
		m.gives(0, "deployed", `printf 'deploy:\n\tleasefence run staging -- echo deployed\n' >Makefile; PASSWORD=x make deploy 2>&1 7>&1 | cat`)
		service := m.services(1)[0]
		if p, _ := proctable.Find(service.PID); p.Group != p.PID || len(proctable.Environ(p.PID)) > 1 {
			t.Errorf("it is tied to its starter: %+v, %q", p, proctable.Environ(p.PID))
		}
		m.gives(0, "listening", "leasefence acquire job --ttl 1h; cat "+notes+"serve.log")
		m.gives(1, "serve --stop", "leasefence serve")
		m.gives(0, "Stopped", "leasefence serve --stop")
		m.services(0)
		m.gives(75, "HELD", "leasefence acquire job --holder B")
		if err := m.services(1)[0].Signal(os.Kill); err != nil {
			t.Fatal(err)
		}
		m.services(0)
		m.gives(0, `You hold "job"`, "leasefence status")
	})
}

func TestManyFirstCommandsStartOneService(t *testing.T) {
	on(t, func(m machine) {
		m.gives(0, "", `for i in 1 2 3 4 5 6 7 8 9 10 11 12; do
			leasefence run job --holder $i --wait 5m -- sh -c 'mkdir turn && rmdir turn && echo >>done' &
		done; wait; test $(wc -l <done) = 12; test $(grep -c listening `+notes+`serve.log) = 1`)
		m.services(1)
		// None of them took it for another's service.
		m.gives(0, "", "leasefence serve --stop; leasefence run job -- true")
	})
}

func TestTheServiceGivesWayToANewerProgramOnly(t *testing.T) {
	on(t, func(m machine) {
		m.gives(0, "", "leasefence acquire job --ttl 1h")
		first := m.services(1)[0]
		builtIn := func(year string) string {
			return `sed -i -E 's/"version":"[^"]*","written":"[0-9]+/"version":"other","written":"` + year + `/' ` + notes + "service.json; "
		}
		if m.gives(0, `You hold "job"`, builtIn("2999")+"leasefence status"); m.services(1)[0] != first {
			t.Fatal("an older program replaced it")
		}
		if m.gives(0, `You hold "job"`, builtIn("2001")+"leasefence status"); m.services(1)[0] == first {
			t.Fatal("a newer program did not replace it")
		}
	})
}

func TestAnotherServiceIsNeverReplaced(t *testing.T) {
	on(t, func(m machine) {
		for _, named := range []string{"--url http://127.0.0.1:7433", "--api-key secret"} {
			m.gives(69, "UNAVAILABLE", "leasefence run job "+named+" -- true")
		}
		m.services(0)

		other := m.start("exec leasefence serve --data elsewhere")
		testkit.Eventually(t, "the other service", func() bool { return strings.Contains(other.Output(), "listening") })
		m.gives(0, "No service", "leasefence run job -- true; leasefence serve --stop")
		m.services(1)
		other.Kill()
		m.gives(69, ".local/state/leasefence/service/not-local", "leasefence run job -- true")
		// So it is with a state folder from a release that kept no such note.
		m.gives(69, "not-local", "rm -r .local/state/leasefence/service; leasefence run job -- true")
		m.services(0)
		m.gives(0, "", "rm .local/state/leasefence/service/not-local; leasefence run job -- true")
	})
}

func TestAShellThatLacksTheClonesURLIsRefused(t *testing.T) {
	on(t, func(m machine) {
		team := m.start("exec leasefence serve --data elsewhere --listen 127.0.0.1:7500")
		testkit.Eventually(t, "the team's service", func() bool { return strings.Contains(team.Output(), "listening") })
		const url = "LEASEFENCE_URL=http://127.0.0.1:7500 "
		for _, first := range []string{"acquire job", "install", "install claude"} {
			// Only to look at a service does not tie the clone to it.
			m.gives(0, "", `rm -rf app later; git init -q app; cd app; leasefence init; git add .
git -c user.name=A -c user.email=a@example.com commit -q -m Start; git worktree add -q ../later
`+url+"leasefence leases; leasefence run job -- true; "+url+"leasefence "+first)
			m.gives(64, "this clone uses the service at http://127.0.0.1:7500", "cd later; leasefence run job -- true")
			m.gives(0, "", "cd later; "+url+"leasefence run other -- true; cd ..; leasefence run job -- true")
			m.gives(0, "", "cd later; rm ../app/.git/leasefence/service; leasefence run job -- true; cd ../app; "+url+"leasefence release")
		}
	})
}

func TestAnInstallFromAVirtualenvServesAHarnessOutsideIt(t *testing.T) {
	on(t, func(m machine) {
		const inside, outside = "PATH=$HOME/venv/bin:$HOME/.local/bin:/usr/bin:/bin; ", "PATH=$HOME/.local/bin:/usr/bin:/bin; "
		m.gives(0, "Linked", `mkdir -p .claude venv/bin; touch venv/pyvenv.cfg; ln -s "$(command -v leasefence)" venv/bin
git init -q app; cd app; `+inside+"leasefence install")
		m.gives(0, "leasefence", outside+"leasefence version")
		m.gives(0, "claude: set up", "cd app; "+inside+"leasefence doctor")
		m.gives(0, "only inside", "cd app; PATH=$HOME/venv/bin:/usr/bin:/bin; leasefence install")
	})
}

func TestAServiceThatCannotStartSaysWhy(t *testing.T) {
	on(t, func(m machine) {
		m.gives(69, "has format 999", "mkdir -p .local/share/leasefence; echo 999 >.local/share/leasefence/format; leasefence run job -- true")
		m.services(0)
	})
}

func TestInstallIsTheWholeSetUp(t *testing.T) {
	on(t, func(m machine) {
		m.gives(0, "Connected Claude Code", `mkdir .claude; git init -q -b main --bare remote.git; git clone -q remote.git app; cd app
git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m Start; git push -q origin HEAD:main
leasefence install`)
		m.services(1)
		m.gives(1, "HELD", `cd app; leasefence acquire git:main --holder B; git worktree add -q ../later; cd ../later
git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m More; git push origin HEAD:main`)
	})
}

func TestInstallSaysWhatIsTrueOfThisClone(t *testing.T) {
	on(t, func(m machine) {
		m.gives(0, ".mcp.json AGENTS.md\n", `mkdir .claude; git init -q -b main app; cd app; git remote add upstream ../remote.git
echo Notes >AGENTS.md; ln -s AGENTS.md CLAUDE.md; git add .; git -c user.name=A -c user.email=a@example.com commit -q -m Start
leasefence install`)
		m.gives(0, `there is no remote "origin"`, "cd app; leasefence install")
		m.gives(0, "its hooks fire, but", `cd app; printf '  - name: staging\n    commands: ["make deploy"]\n' >>.leasefence.yaml
leasefence doctor | grep '^WARN.*claude'`)
		const asPackage = `cd app; bin=$(dirname "$(command -v leasefence)"); mkdir -p node_modules; ln -sfn "$bin" node_modules/.bin
PATH=$PWD/node_modules/.bin:/usr/bin:/bin; `
		m.gives(1, "npm install --global", asPackage+"npm_config_user_agent=npm leasefence install")
		m.gives(0, "Nothing to change", asPackage+"leasefence install")

		m.gives(64, "no work tree", `git clone -q --bare app all/.bare; cd all; echo 'gitdir: ./.bare' >.git
git worktree add -q main; leasefence install`)
		m.gives(0, "Connected Claude Code", "cd all; test ! -e .leasefence.yaml; cd main; leasefence install")
	})
}
