package server

import (
	"strings"

	"github.com/leasefence/leasefence/internal/text"
)

// passwordPattern finds a password in SQL or in an error that quotes SQL, even
// one whose closing quote was cut off.
var passwordPattern = text.Pattern(`(?i)(\b(?:password|identified\s+(?:with\s+\S+\s+)?by)\s*[=(]?\s*)(?:E?'(?:''|\\.|[^'])*'?|"[^"]*"|\$\w*\$[^$]*\$\w*\$)|` +
	`(\bpassword=)[^\s'&]+|(://[^\s:/@']*:)[^\s@']+(@)`)

// HidePasswords makes SQL safe to show.
func HidePasswords(sql string) string {
	// A schema has thousands of definitions, and the pattern is slow.
	if lower := strings.ToLower(sql); !strings.Contains(lower, "password") && !strings.Contains(lower, "identified") && !strings.Contains(sql, "://") {
		return sql
	}
	return passwordPattern().ReplaceAllString(sql, "$1$2$3***$4")
}
