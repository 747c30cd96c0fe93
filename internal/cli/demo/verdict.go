package demo

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// snapshot is what the remote and the database hold.
type snapshot struct {
	tip, author string
	// currencies has one entry for each invoice, which is empty if it has none.
	currencies []string
}

// inspect reads with plain git and SQL: the verdict takes no word of the
// service's, a guard's or an agent's.
func (s *scene) inspect() (found snapshot) {
	found.tip, found.author, _ = strings.Cut(s.git(remoteDir, "log", "-1", "--format=%H %an", "refs/heads/"+branch), " ")
	s.do(func() error {
		rows, err := s.db.pool.QueryContext(s.ctx, "SELECT COALESCE(currency, '') FROM invoices ORDER BY id")
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			var currency string
			if err := rows.Scan(&currency); err != nil {
				return err
			}
			found.currencies = append(found.currencies, currency)
		}
		return rows.Err()
	})
	return found
}

func (found snapshot) against(leftByB snapshot) (remote, database Finding) {
	remote = Finding{Intact: found.tip == leftByB.tip, Detail: fmt.Sprintf("%s is at %s's commit %.7s", branch, found.author, found.tip)}
	var shown []string
	for _, currency := range found.currencies {
		shown = append(shown, cmp.Or(currency, "NULL"))
	}
	database = Finding{Intact: slices.Equal(found.currencies, leftByB.currencies), Detail: "invoices.currency is " + strings.Join(shown, ", ")}
	return remote, database
}
