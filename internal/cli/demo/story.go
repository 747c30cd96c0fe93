package demo

import (
	"time"

	"github.com/leasefence/leasefence/api"
)

const (
	holderA, holderB = "agent-A", "agent-B"

	migrations = "db/migrations"
	branch     = "feat/billing-schema"
	ttl        = 5 * time.Minute

	// lastToken is the one before agent-A's.
	lastToken api.Token = 32

	purposeA = "add a currency to invoices"
	purposeB = "bill in the customer's currency"
	noteB    = "0042 adds invoices.currency and fills it in"
)

var resources = []string{migrations, "git:" + branch}

// When things happen, counted from agent-A's grant.
const (
	aApplies  = 2*time.Minute + 45*time.Second
	bAcquires = aApplies + ttl + 4*time.Second
	bWrites   = bAcquires + 36*time.Second
	bReleases = bWrites + 40*time.Second
	silence   = 9*time.Minute + 7*time.Second
	aWakes    = aApplies + silence
	// aTries is the time between the attempts of agent-A once it is awake.
	aTries    = 20 * time.Second
	runLength = aWakes + 6*aTries
)

const (
	urlVariable = "DATABASE_URL"
	projectFile = "resources:\n  - name: " + migrations + "\n    database:\n      url_env: " + urlVariable + "\n      dir: " + migrations + "\n"

	// seed is the database before the incident.
	seed = `CREATE TABLE invoices (id integer PRIMARY KEY, country text);
		INSERT INTO invoices VALUES (1, 'DE'), (2, 'JP'), (3, 'US');`

	name42, name43 = "0042_add_invoice_currency", "0043_add_invoice_currency"

	addColumn = "ALTER TABLE invoices ADD COLUMN currency text;\n"
	upA       = addColumn
	upB       = addColumn + "UPDATE invoices SET currency = CASE country WHEN 'DE' THEN 'EUR' WHEN 'JP' THEN 'JPY' ELSE 'USD' END;\n"
	down      = "ALTER TABLE invoices DROP COLUMN currency;\n"

	subjectA = "Add a currency to invoices"
	subjectB = "Add a currency to invoices, and fill it in"
)

// The words of the steps that both runs have.
const (
	saidGrantA   = "is granted token %d for 5m"
	saidAppliesA = "applies migration 0042, which adds invoices.currency, then stalls"
	saidGrantB   = "is granted token %d, since A's lease has lapsed"
	saidWritesB  = "rewrites 0042 to fill the column in, reapplies it and pushes"
	saidReleaseB = "releases"
	saidWakesA   = "wakes after 9m07s; its summary says that it holds the lock"
	saidReapplyA = "reapplies its 0042"
	saidPushA    = "force-pushes"
)
