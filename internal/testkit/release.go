package testkit

import (
	"fmt"
	"path/filepath"
	"testing"
)

// lastRelease is the commit whose programs and data must keep working.
const lastRelease = "8bca5c0209a98c4dbeb9bc7c35c0a13649dcf070"

// ReleasedBinary returns the path of the last release's leasefence, which it builds
// from git history. A shallow clone or a source archive lacks that, so there the
// test is skipped, in CI too, and `make test` says so.
func ReleasedBinary(tb testing.TB) string {
	tb.Helper()
	if _, err := history("cat-file", "-e", lastRelease+"^{tree}"); err != nil {
		skip(tb, "last release", fmt.Sprintf("only its fixtures are checked without the commit %.7s; run `git fetch --unshallow`", lastRelease))
	}
	path, err := buildOnce(lastRelease, func(path string) error {
		source := tb.TempDir()
		if _, err := outputIn(source, path, "version"); err == nil {
			return nil
		}
		archive := filepath.Join(source, "source.tar")
		if _, err := history("archive", "--output", archive, lastRelease); err != nil {
			return err
		}
		if _, err := outputIn(source, "tar", "-xf", archive); err != nil {
			return err
		}
		return goBuild(source, path)
	})
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

// ReleasedFile returns a file of the last release. Call ReleasedBinary first.
func ReleasedFile(tb testing.TB, name string) []byte {
	tb.Helper()
	content, err := history("show", lastRelease+":"+name)
	if err != nil {
		tb.Fatal(err)
	}
	return content
}

func history(args ...string) ([]byte, error) {
	// The checkout may belong to another user than the one who runs the tests.
	return outputIn(Checkout(), "git", append([]string{"-c", "safe.directory=*"}, args...)...)
}
