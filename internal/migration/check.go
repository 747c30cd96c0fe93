package migration

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/internal/text"
)

// These match a statement's shape.
var (
	control     = text.Pattern(`^(BEGIN|START TRANSACTION|COMMIT|END|ROLLBACK|ABORT|PREPARE TRANSACTION|XA)( |$)`)
	harmless    = text.Pattern(`^(ROLLBACK( WORK| TRANSACTION)? TO|BEGIN NOT ATOMIC) `)
	unlock      = text.Pattern(`^DISCARD ALL|\b(PG_ADVISORY_UNLOCK_ALL|RELEASE_ALL_LOCKS) \(`)
	fromClient  = text.Pattern(`^\\|^COPY .*\bFROM STDIN\b`)
	data        = text.Pattern(`^(INSERT|UPDATE|DELETE|REPLACE|SELECT|WITH|SET @ [^@])[^;]*$`)
	begin       = text.Pattern(`^(BEGIN( DEFERRED| IMMEDIATE| EXCLUSIVE)?( WORK| TRANSACTION)?|START TRANSACTION)$`)
	commit      = text.Pattern(`^(COMMIT|END)( WORK| TRANSACTION)?$`)
	foreignKeys = text.Pattern(`^PRAGMA (\S+ \. )?FOREIGN_KEYS [=(]`)
	lingers     = text.Pattern(`^(PRAGMA|ATTACH|DROP TABLE) |\bTEMP(ORARY)?\b|\? \. `)
	needsMarker = map[Dialect]func() *regexp.Regexp{
		Postgres: text.Pattern(`^((CREATE (UNIQUE )?|DROP )INDEX CONCURRENTLY|REINDEX\b.* (CONCURRENTLY|SCHEMA|DATABASE|SYSTEM)|` +
			`ALTER TABLE .* DETACH PARTITION .* CONCURRENTLY|VACUUM|ALTER SYSTEM|(CREATE|DROP) (DATABASE|TABLESPACE))( |$)`),
		SQLite: text.Pattern(`^(VACUUM|PRAGMA (\S+ \. )?JOURNAL_MODE [=(])( |$)`),
	}
)

func (s Script) check(statement Statement, dialect Dialect) error {
	shape := statement.shape
	var advice string
	switch {
	case dialect == MySQL && strings.HasPrefix(shape, "END"):
		advice = "closes a body that was cut at its first semicolon: put the body between BEGIN and END, or use DELIMITER"
	case control().MatchString(shape) && !harmless().MatchString(shape):
		advice = "controls the transaction, and so would let go of the fence: a file may have one BEGIN at its start and one COMMIT at its end"
	case unlock().MatchString(shape):
		advice = "would release the lock that holds the fence: remove it"
	case fromClient().MatchString(shape):
		advice = "works only in psql: use plain SQL, or run psql under `leasefence run`"
	case !s.NoTransaction && needsMarker[dialect] != nil && needsMarker[dialect]().MatchString(shape):
		advice = fmt.Sprintf("cannot run in a transaction: give it a file of its own with the line %q", NoTransactionMarker)
	default:
		return nil
	}
	firstLine, _, _ := strings.Cut(statement.Text, "\n")
	return fmt.Errorf("%s:%d: %.60q %s", s.File, statement.Line, firstLine, advice)
}

// unwrap drops a BEGIN and a COMMIT that enclose the whole script, but for any
// PRAGMA around them: the script gets a transaction in any case.
func unwrap(statements []Statement) []Statement {
	isPragma := func(s Statement) bool { return strings.HasPrefix(s.shape, "PRAGMA ") }
	first, last := 0, len(statements)-1
	for first < last && isPragma(statements[first]) {
		first++
	}
	for last > first && isPragma(statements[last]) {
		last--
	}
	if first >= last || !begin().MatchString(statements[first].shape) || !commit().MatchString(statements[last].shape) {
		return statements
	}
	return slices.Concat(statements[:first], statements[first+1:last], statements[last+1:])
}

// OnlyData reports whether statements change rows alone, which even MySQL can roll back.
func OnlyData(statements []Statement) bool {
	return !slices.ContainsFunc(statements, func(s Statement) bool { return !data().MatchString(s.shape) })
}

// Compound reports whether a statement may do several things, and so fail halfway.
func (s Statement) Compound() bool {
	return strings.Contains(s.shape, ";") || strings.HasPrefix(s.shape, "CALL ") ||
		strings.HasPrefix(s.shape, "DROP ") && strings.Contains(s.shape, ",")
}
