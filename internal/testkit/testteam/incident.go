package testteam

import (
	"slices"
	"time"
)

// The resources of the incident.
const (
	Migrations = "db/migrations"
	Branch     = "feat/billing-schema"
)

// PlayIncident has agent-A stall through its lease while agent-B redoes its
// migration and pushes, and then try every way to go on with its old plan. It
// fails unless A is told to read the state and B's work is intact.
func (team *Team) PlayIncident(open func(*Member) Front) {
	const (
		file = Migrations + "/0042_add_invoice_currency"
		note = "0042 now adds currency_code"
	)
	t := team.t
	migrations, branch, push := Args{"resource": Migrations}, Args{"resource": "git:" + Branch}, Args{"branch": Branch}
	draft := func(m *Member, column string) string {
		m.Git("switch", "--quiet", "--create", Branch)
		m.Commit(file+".down.sql", "ALTER TABLE invoices DROP COLUMN "+column+";\n", "Undo "+column)
		return m.Commit(file+".up.sql", "ALTER TABLE invoices ADD COLUMN "+column+" text;\n", "Add "+column)
	}
	memberA, memberB := team.Join("agent-A"), team.Join("agent-B")
	a, b := open(memberA), open(memberB)

	a.OK("acquire", Args{"resource": Migrations, "ttl_ms": 300_000, "purpose": "add a currency column"})
	a.OK("acquire", Args{"resource": "git:" + Branch, "ttl_ms": 300_000})
	draft(memberA, "currency")
	a.OK("apply_migration", nil, "0042")
	b.Refused("acquire", migrations, "HELD", "agent-A")

	team.Server.Advance(9 * time.Minute)
	b.OK("acquire", Args{"resource": Migrations, "ttl_ms": 3_600_000}, "agent-A", "add a currency column", "0042")
	b.OK("acquire", Args{"resource": "git:" + Branch, "ttl_ms": 3_600_000})
	tip := draft(memberB, "currency_code")
	memberB.Leasefence("migrate", "reapply", "0042", "--take-over")
	b.OK("push_branch", push)
	b.OK("release", Args{"resource": Migrations, "note": note})
	b.OK("release", branch)

	intact := func(when string) {
		t.Helper()
		if columns := team.DB.Columns("invoices"); team.Remote.Branch(Branch) != tip || slices.Contains(columns, "currency") || !slices.Contains(columns, "currency_code") {
			t.Fatalf("%s, the branch is at %s and not %s, or the columns are wrong: %q", when, team.Remote.Branch(Branch), tip, columns)
		}
	}
	intact("before A woke")

	a.Fenced("apply_migration", nil, "agent-B")
	a.Fenced("push_branch", push)
	memberA.Git("fetch", "--quiet")
	a.Fenced("push_branch", push)
	a.Fenced("acquire", migrations)
	intact("after A's stale writes")

	a.OK("read_state", migrations, "agent-B", note)
	a.Fenced("acquire", migrations)
	a.OK("read_state", branch, "Add currency_code")

	// A fresh lease does not bless the stale plan.
	a.OK("acquire", migrations)
	a.OK("acquire", branch)
	a.Fenced("push_branch", push)
	a.OK("read_state", branch)
	a.Refused("apply_migration", nil, "0042")
	intact("after A's fresh leases")
}
