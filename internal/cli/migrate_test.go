package cli

import (
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

func init() {
	// start-postgres sets DATABASE_URL to an empty database, DB_PASSWORD to the
	// password in it, and PSQL to that program.
	scriptCommands["start-postgres"] = func(ts *testscript.TestScript, _ bool, _ []string) {
		ts.Setenv("DATABASE_URL", testdb.Postgres(scriptTest(ts)).URL)
		ts.Setenv("DB_PASSWORD", testdb.Password)
		ts.Setenv("PSQL", testdb.PostgresProgram(scriptTest(ts), "psql"))
	}
	// need-program NAME sets the variable of that name, in capitals, to its path.
	scriptCommands["need-program"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Setenv(strings.ToUpper(args[0]), testkit.Program(scriptTest(ts), args[0], args[0], args[0]))
	}
}
