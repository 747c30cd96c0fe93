package faults

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9/logging"
)

var buildDir string

func TestMain(m *testing.M) {
	// Failed dials to a killed Redis would bury the results.
	logging.Disable()
	var err error
	if buildDir, err = os.MkdirTemp("", "leasefence-faults-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer func() { _ = os.RemoveAll(buildDir) }()
	m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("LEASEFENCE_TEST_BINARY"); path != "" {
		return path, nil
	}
	path := filepath.Join(buildDir, "leasefence")
	cmd := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-o", path, "../../../cmd/leasefence")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building leasefence: %w\n%s", err, output)
	}
	return path, nil
})

// setting reads a whole number from the environment.
func setting(t *testing.T, name string, otherwise uint64) uint64 {
	t.Helper()
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%s: %q is not a whole number", name, text)
	}
	return n
}
