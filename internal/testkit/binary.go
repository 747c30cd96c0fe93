package testkit

import (
	"bytes"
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
	return buildOnce("current", func(path string) error { return goBuild(Checkout(), path) })
})

// buildOnce calls build with a path in a folder of bin/test, in one process at a time.
func buildOnce(name string, build func(path string) error) (string, error) {
	dir := filepath.Join(Checkout(), "bin", "test", name)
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
	return path, build(path)
}

func goBuild(source, path string) error {
	_, err := outputIn(source, "go", "build", "-buildvcs=false", "-o", path, "./cmd/leasefence")
	return err
}

func outputIn(dir, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, startEnv, &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s, in %s: %w\n%s", cmd, dir, err, &stderr)
	}
	return output, nil
}
