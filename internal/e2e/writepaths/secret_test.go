package writepaths

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// useTheSecret uses it rightly and wrongly, and prints what others can then see.
const useTheSecret = `
exits() { want=$1; shift; got=0; leasefence "$@" || got=$?; [ $got = $want ] || { echo "$1 exited $got"; exit 1; }; }
export LEASEFENCE_HOLDER=agent-A
leasefence acquire invoices --ttl 30m
leasefence run -- sh -c 'echo $LEASEFENCE_TOKEN >token; printf %s $LEASEFENCE_SECRET >secret'
token=$(cat token) secret=$(cat secret)
exits 0 check invoices $token
exits 0 check invoices $token --secret $secret --json
exits 77 check invoices $token --secret guessed
exits 77 check other $token --secret $secret
exits 77 check invoices 1 --secret $secret
exits 64 check invoices $token --secret ''
exits 64 check invoices $secret --secret $token
exits 75 acquire invoices --holder agent-B --json
for flag in --json --json=false; do
	leasefence status $flag
	leasefence renew $flag
	leasefence leases $flag
	leasefence state invoices $flag
done`

func TestOnlyTheHolderSeesASecretAndItOnlyChecks(t *testing.T) {
	for _, store := range []string{"embedded", "redis"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			leases := testserver.Start(t, func(cfg *server.Config) {
				if cfg.LogLevel = "debug"; store == "redis" {
					cfg.Redis = testredis.Start(t).URL()
				}
			})
			seen := map[string]string{"the commands": shell(t, leases, dir, useTheSecret)}
			raw, err := os.ReadFile(filepath.Join(dir, "secret"))
			must(t, err)
			secret, c := string(raw), leases.Client()

			_, renewed := c.Renew(t.Context(), api.RenewRequest{LeaseID: secret})
			_, claimed := c.Claim(t.Context(), api.ClaimRequest{LeaseID: secret, Resource: "invoices"})
			_, released := c.Release(t.Context(), api.ReleaseRequest{LeaseID: secret})
			if renewed == nil || claimed == nil || released == nil {
				t.Fatalf("as a lease id, the secret gave %v, %v, %v", renewed, claimed, released)
			}
			seen["the refusals"] = renewed.Error() + claimed.Error() + released.Error()
			seen["authorize"] = call(t, http.MethodGet, leases.URL+"/v1/authorize?resource=invoices",
				http.Header{api.TokenHeader: {"1"}, api.SecretHeader: {secret}}).want(http.StatusForbidden, "FENCED").body
			seen["the next holder's commands"] = shell(t, leases, dir, `leasefence release --holder agent-A --note "sent $(cat secret)"
				leasefence acquire invoices --holder agent-B --json; leasefence timeline; leasefence timeline --json`)
			for path, piece := range map[string]string{
				"/v1/events": "not_covered", "/v1/leases": "agent-B", "/v1/state?resource=invoices": "agent-A", "/v1/stats": "invoices", "/metrics": "FENCED",
			} {
				seen[path] = call(t, http.MethodGet, leases.URL+path, nil).want(http.StatusOK, piece).body
			}
			seen["the log"] = leases.Log()
			for where, text := range seen {
				if text == "" || strings.Contains(text, secret[:20]) {
					t.Errorf("%s must not be empty or have the secret %s:\n%s", where, secret, text)
				}
			}
		})
	}
}
