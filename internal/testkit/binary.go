package testkit

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// These are taken before a test can change its folder or its HOME.
var (
	startDir, _ = os.Getwd()
	startEnv    = os.Environ()
)

// Checkout returns the root of the source tree under test.
func Checkout() string {
	dir := startDir
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "leasefence")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// Binary returns the path of this checkout's leasefence, or of the one that
// LEASEFENCE_TEST_BINARY names. It is built into bin/test, which every package's
// tests share, so it is linked once for each change to the source.
func Binary(tb testing.TB) string {
	tb.Helper()
	path, err := currentBinary()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

var currentBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("LEASEFENCE_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	return Build(Checkout(), filepath.Join(Checkout(), "bin", "test"))
})

// Build compiles the leasefence of a source tree into dir, unless it is up to
// date there, and returns its path.
func Build(source, dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	path := filepath.Join(dir, "leasefence")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	cmd := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-o", path, "./cmd/leasefence")
	cmd.Dir, cmd.Env = source, startEnv
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building leasefence in %s: %w\n%s", source, err, output)
	}
	return path, nil
}

// History ends a test that needs a commit which this checkout lacks, as a shallow
// clone or a source archive does. `make test` then names the suite, in CI too.
func History(tb testing.TB, suite, commit string) {
	tb.Helper()
	cmd := exec.CommandContext(context.Background(), "git", "-c", "safe.directory=*", "-C", Checkout(), "cat-file", "-e", commit+"^{tree}")
	if err := cmd.Run(); err != nil {
		skip(tb, suite, fmt.Sprintf("fetch the commit %.7s, with `git fetch --unshallow`", commit))
	}
}
