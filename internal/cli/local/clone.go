package local

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
)

// Clone keeps all the work trees of a clone at one service. A
// shell or a container that lacks the URL would get a local one, and exclude nobody.
type Clone struct {
	http.RoundTripper
	// URLs are those that the user has set.
	URLs []string
	// Dir is in the clone, or empty for the working folder.
	Dir string
}

// markPath is the file that names the clone's service, or "" outside a project's clone.
func (c Clone) markPath() string {
	p, err := project.Locate(c.Dir)
	if err != nil || !p.HasFile {
		return ""
	}
	if clone := project.CloneDir(p.Root); clone != "" {
		return filepath.Join(clone, "leasefence", "service")
	}
	return ""
}

// Note marks the clone as one that uses the URLs, unless a command finds them without being told.
func (c Clone) Note() {
	var named []string
	for _, raw := range c.URLs {
		if u, err := url.Parse(raw); err == nil && !isDefault(u.Host) {
			// The rest of a URL may hold a password.
			named = append(named, u.Scheme+"://"+u.Host+u.Path)
		}
	}
	if named == nil {
		return
	}
	path, text := c.markPath(), []byte(strings.Join(named, ",")+"\n")
	if old, _ := os.ReadFile(path); path != "" && !bytes.Equal(old, text) && os.MkdirAll(filepath.Dir(path), 0o777) == nil {
		_ = os.WriteFile(path, text, 0o666)
	}
}

// RoundTrip notes a service that grants a lease, and refuses a request with no URL set once one is noted.
func (c Clone) RoundTrip(req *http.Request) (*http.Response, error) {
	if len(c.URLs) == 0 {
		mark := c.markPath()
		if used, err := os.ReadFile(mark); err == nil {
			// A reply, unlike an error, is no outage, so nobody waits for it to end.
			problem := api.Errorf(api.CodeInvalid, "no url is set here, but this clone uses the service at %s, whose leases a local one "+
				"would not know. Set LEASEFENCE_URL, or if the clone no longer uses that service, delete %s", bytes.TrimSpace(used), mark)
			body, err := json.Marshal(problem)
			return &http.Response{StatusCode: problem.Status, Body: io.NopCloser(bytes.NewReader(body))}, err
		}
	}
	resp, err := c.RoundTripper.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusOK && strings.HasSuffix(req.URL.Path, "/v1/acquire") {
		c.Note()
	}
	return resp, err
}
