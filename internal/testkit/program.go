// Package testkit starts the real programs that tests run against, on loopback
// and in temp folders. Only tests import it and its subpackages.
package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// skipLogEnv names the file in which `make test` collects what was skipped.
const skipLogEnv = "LEASEFENCE_TEST_SKIP_LOG"

// Program returns the path of the first candidate that is installed. Each is a
// name on PATH, or an absolute pattern for filepath.Glob. If none is, it ends
// the test through Missing.
func Program(tb testing.TB, suite, install string, candidates ...string) string {
	tb.Helper()
	for _, candidate := range candidates {
		if matches, _ := filepath.Glob(candidate); filepath.IsAbs(candidate) && len(matches) > 0 {
			return matches[len(matches)-1]
		}
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(tb, suite, install)
	return ""
}

// Missing fails the test in CI, and elsewhere skips it, saying what to install.
func Missing(tb testing.TB, suite, install string) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("the %s tests cannot run: install %s, or run scripts/install-test-programs.sh", suite, install)
	}
	skip(tb, suite, "install "+install)
}

// skip ends the test, and has `make test` name its suite and the remedy.
func skip(tb testing.TB, suite, remedy string) {
	tb.Helper()
	if path := os.Getenv(skipLogEnv); path != "" {
		log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			tb.Fatal(err)
		}
		fmt.Fprintf(log, "%s (%s)\n", suite, remedy)
		if err := log.Close(); err != nil {
			tb.Fatal(err)
		}
	}
	tb.Skipf("skipping the %s tests: %s", suite, remedy)
}
