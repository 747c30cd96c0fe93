package deploy

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit"
)

const unitFile = "systemd/leasefence.service"

func directive(t *testing.T, name string) (values []string) {
	for line := range strings.Lines(read(t, unitFile)) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			values = append(values, strings.TrimSpace(value))
		}
	}
	if len(values) == 0 {
		t.Fatalf("the unit has no %s", name)
	}
	return values
}

func TestSystemdFindsTheUnitSoundAndConfined(t *testing.T) {
	t.Parallel()
	analyze := testkit.Program(t, "systemd", "systemd", "systemd-analyze")
	binary, err := exec.LookPath("leasefence")
	must(t, err)
	m := newMachine(t)
	m.mount("/leasefence.service", strings.Replace(read(t, unitFile), "/usr/local/bin/leasefence", binary, 1))
	unit := m.root + "/leasefence.service"

	// A misspelt directive is only a warning, and other units' warnings are not ours.
	said, err := command(nil, analyze, "verify", unit).CombinedOutput()
	if err != nil || strings.Contains(string(said), "leasefence.service") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, said)
	}
	// The threshold is an exposure of 2.0, where an unconfined service has 9.6.
	output(t, command(nil, analyze, "security", "--offline=true", "--threshold=20", unit))
	if user := directive(t, "User")[0]; isRoot(user) {
		t.Errorf("the unit runs as %q", user)
	}
}

func TestTheUnitsSettingsServeFromItsStateDirectory(t *testing.T) {
	t.Parallel()
	m, state := newMachine(t), "/var/lib/"+directive(t, "StateDirectory")[0]
	service := program{strings.Fields(directive(t, "ExecStart")[0]), directive(t, "Environment")}
	m.mkdir(state)
	m.mkdir("/etc/leasefence")
	m.checkService(service, nil)
	if files, _ := os.ReadDir(m.root + state); len(files) == 0 {
		t.Errorf("the store is not in %s, the one folder that the unit may write to", state)
	}

	wrong := m.command(service, "--ttl-default=never")
	refused(t, wrong, "ttl-default")
	if code := strconv.Itoa(wrong.ProcessState.ExitCode()); code != directive(t, "RestartPreventExitStatus")[0] {
		t.Errorf("a bad setting exits %s, on which systemd would restart for ever", code)
	}
}

func TestOneVariableMovesTheUnitToRedis(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.mkdir("/etc/leasefence")
	m.mount("/redis.conf", "include included.conf\nrequirepass "+redisPassword+"\n")
	m.mount("/included.conf", read(t, "redis.conf"))
	env := append(directive(t, "Environment"), "LEASEFENCE_REDIS=redis://:"+redisPassword+"@redis:6379")
	m.checkServiceOnRedis(program{strings.Fields(directive(t, "ExecStart")[0]), env},
		program{[]string{"redis-server", "/redis.conf"}, []string{"REDISCLI_AUTH=" + redisPassword}}, []string{"redis-cli", "ping"})
}
