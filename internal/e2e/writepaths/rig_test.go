package writepaths

import (
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// reply has the status 0 if nothing answered.
type reply struct {
	t      *testing.T
	status int
	body   string
}

func call(t *testing.T, method, url string, header http.Header) reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader("body"))
	must(t, err)
	maps.Copy(request.Header, header)
	request.Host = header.Get("Host")
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{t, 0, err.Error()}
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(answer.Body)
	must(t, err)
	return reply{t, answer.StatusCode, string(body)}
}

func (r reply) want(status int, pieces ...string) reply {
	r.t.Helper()
	for _, piece := range append(pieces, "") {
		if r.status != status || !strings.Contains(r.body, piece) {
			r.t.Fatalf("got %d %s; want %d with %q", r.status, r.body, status, pieces)
		}
	}
	return r
}

func acquire(t *testing.T, leases *testserver.Server, resource, holder string) api.Grant {
	t.Helper()
	grant, err := leases.Client().Acquire(t.Context(), api.AcquireRequest{Resource: resource, Holder: holder, TTLMs: 600_000})
	must(t, err)
	return grant
}

// shell runs a script that must succeed, with dir as its home, and returns all that it printed.
func shell(t *testing.T, leases *testserver.Server, dir, script string) string {
	t.Helper()
	testkit.Program(t, "write path", "curl", "curl")
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "LEASEFENCE_URL=" + leases.URL, "PATH=" + filepath.Dir(testkit.Binary(t)) + ":" + os.Getenv("PATH")}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return string(output)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
