package writepaths

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

const page = "docs/write-paths.md"

// proxies start a real proxy on addr, with the manual's snippet as its site.
var proxies = map[string]func(t *testing.T, dir, addr, snippet string) *exec.Cmd{
	"nginx": func(t *testing.T, dir, addr, snippet string) *exec.Cmd {
		var temp strings.Builder
		for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
			fmt.Fprintf(&temp, "%s_temp_path %s;\n", kind, kind)
		}
		config := fmt.Sprintf("daemon off; master_process off; pid pid; events {}\nhttp { access_log off;\n%sserver { listen %s;\n%s} }", &temp, addr, snippet)
		must(t, os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600))
		return exec.Command(testkit.Program(t, "reverse proxy", "nginx", "nginx", "/usr/sbin/nginx"), "-p", dir, "-c", "config", "-e", "stderr")
	},
	"caddyfile": func(t *testing.T, dir, addr, snippet string) *exec.Cmd {
		host, port, _ := strings.Cut(addr, ":")
		config := fmt.Sprintf("{\nadmin off\n}\nhttp://:%s {\nbind %s\n%s}\n", port, host, snippet)
		must(t, os.WriteFile(filepath.Join(dir, "Caddyfile"), []byte(config), 0o600))
		return exec.Command(testkit.Program(t, "reverse proxy", "caddy", "caddy"), "run")
	},
}

func TestTheManualsProxiesFenceAServiceThatKnowsNothing(t *testing.T) {
	for language, command := range proxies {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			var mu sync.Mutex
			var written []string
			own := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				mu.Lock()
				defer mu.Unlock()
				written = append(written, r.Method+" "+string(body))
				w.WriteHeader(http.StatusCreated)
			}))
			t.Cleanup(own.Close)
			store := testredis.Start(t)
			leases := testserver.Start(t, func(cfg *server.Config) { cfg.Redis = store.URL() })

			dir, addr := t.TempDir(), fmt.Sprint("127.0.0.1:", testkit.FreePort(t))
			local := strings.NewReplacer("127.0.0.1:7433", strings.TrimPrefix(leases.URL, "http://"), "127.0.0.1:8080", own.Listener.Addr().String())
			cmd := command(t, dir, addr, local.Replace(testkit.CodeBlocks(t, page, language)[0]))
			cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
			testkit.Start(t, cmd)
			testkit.Eventually(t, "the proxy", func() bool { return call(t, http.MethodGet, "http://"+addr, nil).status != 0 })

			// The client's own query, host and origin are no business of the check.
			put := func(token any, secret string) reply {
				return call(t, http.MethodPut, "http://"+addr+"/invoices/1?resource=other&draft=1", http.Header{
					api.TokenHeader: {fmt.Sprint(token)}, api.SecretHeader: {secret},
					"Host": {"billing.test"}, "Origin": {"https://app.test"}, "Sec-Fetch-Site": {"cross-site"},
				})
			}
			stale, other := acquire(t, leases, "invoices", "agent-A"), acquire(t, leases, "other", "agent-A")
			put(stale.Token, stale.Secret).want(http.StatusCreated)
			put(other.Token, other.Secret).want(http.StatusForbidden, "not_covered")
			leases.Advance(11 * time.Minute)
			put(stale.Token, stale.Secret).want(http.StatusForbidden, "LAPSED")
			held := acquire(t, leases, "invoices", "agent-B")
			put(stale.Token, stale.Secret).want(http.StatusForbidden, "FENCED", "agent-B")
			put(held.Token, stale.Secret).want(http.StatusForbidden, "not_covered")
			put(held.Token, "").want(http.StatusForbidden, api.SecretHeader)
			put("12abc", held.Secret).want(http.StatusForbidden, api.TokenHeader)
			call(t, http.MethodDelete, "http://"+addr+"/invoices/1", nil).want(http.StatusForbidden, "required")

			// The manual's command is the honest case.
			_, err := leases.Client().Release(t.Context(), api.ReleaseRequest{LeaseID: held.LeaseID})
			must(t, err)
			shell(t, leases, t.TempDir(), strings.ReplaceAll(testkit.CodeBlocks(t, page, "sh")[0], "127.0.0.1:8080", addr))

			held = acquire(t, leases, "invoices", "agent-B")
			store.Process.Kill()
			put(held.Token, held.Secret).want(http.StatusForbidden, "UNAVAILABLE")
			leases.Stop()
			if got := put(held.Token, held.Secret); got.status < http.StatusInternalServerError {
				t.Errorf("with the service down, the status is %d", got.status)
			}
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(written, []string{"PUT body", "PUT 42"}) {
				t.Errorf("the service got %q", written)
			}
		})
	}
}

func TestAuthorizeTakesAnyMethodAndOneOfEachHeader(t *testing.T) {
	t.Parallel()
	leases := testserver.Start(t)
	held, url := acquire(t, leases, "invoices", "agent-A"), leases.URL+"/v1/authorize?resource=invoices/1"
	token := held.Token.String()
	for _, method := range []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPPATCH"} {
		call(t, method, url, http.Header{api.TokenHeader: {token}, api.SecretHeader: {held.Secret}}).want(http.StatusOK)
		call(t, method, url, http.Header{api.TokenHeader: {token}}).want(http.StatusForbidden)
	}
	for _, header := range []http.Header{
		{api.SecretHeader: {held.Secret}},
		{api.TokenHeader: {token, "1"}, api.SecretHeader: {held.Secret}},
		{api.TokenHeader: {token}, api.SecretHeader: {held.Secret, "x"}},
		{api.TokenHeader: {"-" + token}, api.SecretHeader: {held.Secret}},
		{api.TokenHeader: {held.Secret}, api.SecretHeader: {token}},
	} {
		if got := call(t, http.MethodGet, url, header).want(http.StatusForbidden, `"INVALID"`); strings.Contains(got.body, held.Secret[:20]) {
			t.Errorf("the secret is echoed: %s", got.body)
		}
	}
}
