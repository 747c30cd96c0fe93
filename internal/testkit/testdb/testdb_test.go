package testdb_test

import (
	"slices"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

func TestEveryTestGetsAnEmptyDatabase(t *testing.T) {
	for range 2 {
		testdb.Each(t, func(t *testing.T, db *testdb.DB) {
			if got := db.Columns("invoices"); got != nil {
				t.Fatalf("a new database has invoices%v", got)
			}
			db.Exec("CREATE TABLE invoices (id integer, total integer)")
			if got := db.Columns("invoices"); !slices.Equal(got, []string{"id", "total"}) {
				t.Fatalf("columns = %v", got)
			}
		})
	}
}
