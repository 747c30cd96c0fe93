package writepaths

import (
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

func TestTheManualsStatementReturnsTheHighestToken(t *testing.T) {
	t.Parallel()
	blocks := testkit.CodeBlocks(t, page, "sql")
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		db.Exec(blocks[0])
		statement := blocks[1]
		if db.Kind == testdb.KindMariaDB {
			statement = blocks[2]
		}
		for _, step := range []struct {
			resource    string
			token, want api.Token
		}{
			{"a", 33, 33}, {"a", 33, 33}, {"a", 34, 34}, {"a", 33, 34}, {"b", 9, 9}, {"a", api.MaxToken, api.MaxToken}, {"a", 34, api.MaxToken},
		} {
			if got := db.Strings(statement, step.resource, int64(step.token)); len(got) != 1 || got[0] != step.want.String() {
				t.Fatalf("%+v returned %q", step, got)
			}
		}
	})
}
