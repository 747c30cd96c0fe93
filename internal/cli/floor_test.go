package cli

import (
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

func init() {
	// new-service-counting points LEASEFENCE_URL at a service with an empty store,
	// whose tokens count 1, 2, 3.
	scriptCommands["new-service-counting"] = func(ts *testscript.TestScript, _ bool, _ []string) {
		ts.Setenv("LEASEFENCE_URL", testserver.Start(scriptTest(ts), func(cfg *server.Config) { cfg.ClockFloor = false }).URL)
	}
}
