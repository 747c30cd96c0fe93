package packages

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/auth"
	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

func TestPythonWheel(t *testing.T) {
	t.Parallel()
	testPackage(t, installWheel(t), "python")
}

func TestNpmTarball(t *testing.T) {
	t.Parallel()
	testPackage(t, installTarball(t), "ts")
}

func testPackage(t *testing.T, p installed, language string) {
	joining := slices.DeleteFunc(strings.Split(testkit.CodeBlocks(t, manual, language)[0], "\n"), func(line string) bool { return line == "" })
	if len(joining) > 10 {
		t.Errorf("joining takes %d lines", len(joining))
	}
	for name, test := range map[string]func(*testing.T, installed){
		"the README's example runs":           readmeRuns,
		"its own tests pass":                  ownTestsPass,
		"a missing binary is named":           func(t *testing.T, p installed) { binaryIsRefused(t, p, "absent-leasefence", "absent-leasefence") },
		"a broken binary is named":            func(t *testing.T, p installed) { binaryIsRefused(t, p, brokenBinary(t), "does not start") },
		"a stalled agent reads and stops":     stalledAgentStops,
		"a read counts from the next message": readCountsFromTheNextMessage,
		"a lone agent is never refused":       loneAgentIsNeverRefused,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

func readmeRuns(t *testing.T, p installed) {
	dir := t.TempDir()
	printed := output(t, p.command(t, dir, p.readme, "LEASEFENCE_URL="+testserver.Start(t).URL))
	if plan := read(t, filepath.Join(dir, "plan.md")); printed != "held" || plan != "1. Add the currency\n" {
		t.Errorf("it printed %q and wrote %q", printed, plan)
	}
}

func ownTestsPass(t *testing.T, p installed) {
	keys := filepath.Join(t.TempDir(), "keys.yaml")
	key, err := auth.Add(keys, &auth.Key{Name: "tests", Role: api.RoleAdmin})
	must(t, err)
	cert, certKey := testkit.Certificate(t)
	service := testserver.Start(t, func(cfg *server.Config) { cfg.KeysFile, cfg.TLSCertFile, cfg.TLSKeyFile = keys, cert, certKey })
	t.Log(output(t, p.command(t, t.TempDir(), p.tests,
		"LEASEFENCE_URL="+service.URL, "LEASEFENCE_API_KEY="+key, "LEASEFENCE_CA_FILE="+cert, "NODE_EXTRA_CA_CERTS="+cert,
		fmt.Sprint("LEASEFENCE_TEST_DOWN=http://127.0.0.1:", testkit.FreePort(t)))))
}

// brokenBinary is found but does not start, like one for another system.
func brokenBinary(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "leasefence")
	must(t, os.WriteFile(path, []byte("#!/absent/interpreter\n"), 0o700))
	return path
}

func binaryIsRefused(t *testing.T, p installed, binary, cause string) {
	printed, err := p.command(t, t.TempDir(), append(slices.Clip(p.lease), binary), "LEASEFENCE_URL="+testserver.Start(t).URL).CombinedOutput()
	for _, piece := range []string{"NotInstalled", cause, "Install "} {
		if err == nil || !strings.Contains(string(printed), piece) {
			t.Fatalf("%v; want a failure with %q:\n%s", err, piece, printed)
		}
	}
}
