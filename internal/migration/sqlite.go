package migration

import (
	"slices"
	"strings"
)

// ForeignKeys reports whether statements turn SQLite's foreign keys off, and whether they turn them on.
func ForeignKeys(statements []Statement) (off, on bool) {
	for _, s := range statements {
		if s.setsForeignKeys() {
			value := strings.ToUpper(strings.Trim(s.Text[strings.IndexAny(s.Text, "=(")+1:], spaces+`'")`))
			if slices.Contains([]string{"OFF", "0", "FALSE", "NO"}, value) {
				off = true
			} else {
				on = true
			}
		}
	}
	return off, on
}

func (s Statement) setsForeignKeys() bool { return foreignKeys().MatchString(s.shape) }

// Displaced returns, in lower case, the words of the statements that drop or rename a
// table, if any drops one. A table that is being rebuilt is among them.
func Displaced(statements []Statement) (words []string) {
	drops := false
	for _, s := range statements {
		dropping := strings.HasPrefix(s.shape, "DROP TABLE ")
		if drops = drops || dropping; dropping || strings.HasPrefix(s.shape, "ALTER TABLE ") && strings.Contains(s.shape, " RENAME TO ") {
			for t := range tokens(s.Text, SQLite) {
				words = append(words, strings.ToLower(strings.Trim(t.text, "\"'`[]")))
			}
		}
	}
	if !drops {
		return nil
	}
	return words
}

// ChangesConnection reports whether statements may leave something behind on their SQLite connection.
func ChangesConnection(statements []Statement) bool {
	return slices.ContainsFunc(statements, func(s Statement) bool { return lingers().MatchString(s.shape) })
}

// Checks returns the CHECK constraints in a CREATE TABLE.
func Checks(createTable string) (checks []string) {
	start, depth := -1, 0
	for t := range tokens(createTable, SQLite) {
		switch {
		case start < 0:
			if t.kind == word && strings.EqualFold(t.text, "CHECK") {
				start = t.start
			}
		case t.text == "(":
			depth++
		case t.text == ")":
			if depth--; depth == 0 {
				checks, start = append(checks, createTable[start:t.end()]), -1
			}
		}
	}
	return checks
}
