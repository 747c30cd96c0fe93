package migration

import (
	"strings"

	"github.com/leasefence/leasefence/internal/text"
)

// NoTransactionMarker is the comment line that takes a script out of its transaction.
const NoTransactionMarker = "-- leasefence:no-transaction"

// marker is what a comment line asks for.
type marker struct {
	up, down      bool
	noTransaction bool
	// blockStart and blockEnd enclose one statement.
	blockStart, blockEnd bool
}

// markerPattern matches the comments of goose, sql-migrate, dbmate, Atlas, sqlx and our own.
var markerPattern = text.Pattern(`(?i)^--\s*(?:\+\s*(?:goose|migrate)\b|(migrate|leasefence|atlas)\s*:)(.*)$|^--\s*(no-transaction)\s*$`)

// conditionPattern matches the comments with which Liquibase runs only some of a file, or other SQL than it shows.
var conditionPattern = text.Pattern(`(?i)^--\s*(?:changeset\s+\S+:.*\s(?:context|contextFilter|labels|dbms|ignore|runAlways|runOnChange|failOnError):|` +
	`precondition-[\w-]+\s|property\s+name:|ignoreLines:)`)

var markers = map[string]marker{
	"up":                     {up: true},
	"up transaction:true":    {up: true},
	"up transaction:false":   {up: true, noTransaction: true},
	"up notransaction":       {up: true, noTransaction: true},
	"down":                   {down: true},
	"down transaction:true":  {down: true},
	"down transaction:false": {down: true, noTransaction: true},
	"down notransaction":     {down: true, noTransaction: true},
	"no transaction":         {noTransaction: true},
	"no-transaction":         {noTransaction: true},
	"statementbegin":         {blockStart: true},
	"statementend":           {blockEnd: true},
	"txmode none":            {noTransaction: true},
	"txmode file":            {},
	"envsub off":             {},
}

// markerOf reads a comment. One that is meant as a marker but is unknown, or
// shares its line, is an error: ignoring it could run a down script as up.
func markerOf(s Script, t token) (marker, error) {
	parts := markerPattern().FindStringSubmatch(t.text)
	if parts == nil {
		if conditionPattern().MatchString(t.text) {
			return marker{}, s.errorAt(t.start, "the marker %.80q is not supported", t.text)
		}
		return marker{}, nil
	}
	words := strings.ReplaceAll(strings.Join(strings.Fields(strings.ToLower(parts[2]+parts[3])), " "), ": ", ":")
	m, known := markers[words]
	// "-- migrate: the old rows" is prose.
	prose := parts[1] != "" && strings.HasPrefix(parts[2], " ") && !strings.HasPrefix(words, "up ") && !strings.HasPrefix(words, "down ")
	switch {
	case !known && (prose || strings.HasPrefix(words, "nolint")):
		return m, nil
	case !known:
		return m, s.errorAt(t.start, "the marker %.80q is not supported", t.text)
	case !startsLine(s.Text, t.start):
		return m, s.errorAt(t.start, "the marker %.80q must be on a line of its own", t.text)
	}
	return m, nil
}

// sections cuts a file at its up and down markers. A file with none is all up,
// and down.File is empty unless there is a down marker.
func sections(whole Script, dialect Dialect) (up, down Script, err error) {
	up = Script{File: whole.File, Line: 1}
	current, start := &up, 0
	var sawUp, sawCode, wholeFile bool
	for t := range tokens(whole.Text, dialect) {
		if t.kind != comment {
			sawCode = true
			continue
		}
		m, err := markerOf(whole, t)
		switch {
		case err != nil:
			return up, down, err
		case m.up && (sawUp || current == &down), m.down && current == &down:
			return up, down, whole.errorAt(t.start, "a file has one up marker and then at most one down marker")
		case m.up && sawCode:
			return up, down, whole.errorAt(t.start, "there is SQL above the up marker; move it below")
		case m.up:
			sawUp = true
		case m.down:
			up.Text, current = whole.Text[start:t.start], &down
		default:
			wholeFile = wholeFile || m.noTransaction
			continue
		}
		start = t.end()
		*current = Script{File: whole.File, Line: whole.lineAt(start), NoTransaction: m.noTransaction}
	}
	current.Text = whole.Text[start:]
	if !hasCode(down.Text, dialect) {
		down.Text = ""
	}
	up.NoTransaction = up.NoTransaction || wholeFile
	down.NoTransaction = down.NoTransaction || wholeFile && down.Text != ""
	return up, down, nil
}

func hasCode(text string, dialect Dialect) bool {
	for t := range tokens(text, dialect) {
		if t.kind != comment && t.kind != delimiter {
			return true
		}
	}
	return false
}

// strayDownPattern matches a whole comment that is a mistyped down marker, or
// that of a tool whose layout is not read here.
var strayDownPattern = text.Pattern(`(?i)^[^\pL\pN]*(?:(?:goose|migrate|migration)[^\pL\pN]*)?(?:downs?|undo|rollback|create above / drop below)(?:[^\pL\pN]*migration)?[^\pL\pN]*$`)

// checkNoStrayDown refuses an up script with such a comment between two
// statements: it would undo itself, and be recorded as applied.
func checkNoStrayDown(up Script, dialect Dialect) error {
	var stray error
	sawCode := false
	for t := range tokens(up.Text, dialect) {
		switch {
		case t.kind == comment:
			if sawCode && stray == nil && strayDownPattern().MatchString(t.text) {
				stray = up.errorAt(t.start, "%.80q looks like a down marker but is not one, so the SQL below it would run as part of the up script; "+
					`write "-- +goose Down" or "-- migrate:down", or reword the comment`, t.text)
			}
		case t.kind == delimiter:
		case stray != nil:
			return stray
		default:
			sawCode = true
		}
	}
	return nil
}
