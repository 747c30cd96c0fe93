package release

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

func TestAReleasedServerOnTheSameRedisHandsOverAndThenRefuses(t *testing.T) {
	t.Parallel()
	ctx, redis, addr := t.Context(), testredis.Start(t).URL(), fmt.Sprint("127.0.0.1:", testkit.FreePort(t))
	cmd := exec.Command(testkit.ReleasedBinary(t), "serve", "--listen", addr, "--redis", redis)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	testkit.Start(t, cmd)
	old, err := client.New(client.Config{URLs: []string{"http://" + addr}, RetryFor: testkit.Patience})
	must(t, err)
	held, err := old.Acquire(ctx, api.AcquireRequest{Resource: "db", Holder: "A", TTLMs: 600_000})
	must(t, err)
	lapsed, err := old.Acquire(ctx, api.AcquireRequest{Resource: "docs", Holder: "A", TTLMs: 100})
	must(t, err)
	testkit.Eventually(t, "a lapse", func() bool {
		_, err := old.Check(ctx, api.CheckRequest{Resource: "docs", Token: lapsed.Token})
		return errors.Is(err, api.ErrLapsed)
	})

	upgraded := testserver.Start(t, func(cfg *server.Config) { cfg.Redis = redis }).Client()
	if list, err := upgraded.Leases(ctx, api.LeasesQuery{Holder: "A"}); err != nil || len(list.Leases) != 2 {
		t.Fatalf("A has %+v, %v", list.Leases, err)
	}
	_, err = upgraded.Check(ctx, api.CheckRequest{Resource: "db", Token: held.Token, Secret: api.LeaseSecret(held.LeaseID)})
	must(t, err)
	_, err = upgraded.Renew(ctx, api.RenewRequest{LeaseID: lapsed.LeaseID})
	must(t, err)
	_, err = upgraded.Acquire(ctx, api.AcquireRequest{Resource: "tests", Holder: "R", Mode: api.ModeShared})
	must(t, err)

	once, err := client.New(client.Config{URLs: []string{"http://" + addr}, RetryFor: -1})
	must(t, err)
	_, err = once.Acquire(ctx, api.AcquireRequest{Resource: "tests", Holder: "W"})
	if !errors.Is(err, api.ErrUnavailable) || !strings.Contains(err.Error(), "written by a newer Leasefence") {
		t.Fatalf("over a shared lease, the released server answered %v", err)
	}
}
