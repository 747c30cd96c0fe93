package text

import (
	"fmt"
	"regexp"
	"strings"
)

// traps are what a parser refuses without saying why, and an editor may not show.
var traps = []struct {
	line  func() *regexp.Regexp
	cause string
}{
	// Only a line that looks like YAML, since JSON and TOML allow tabs.
	{Pattern(`^ *\t\s*(-|[\w.]+:)`), "is indented with a tab; use spaces"},
	{Pattern(`^[^#]*\x{a0}`), "has a no-break space; use an ordinary one"},
	{Pattern("^```"), "is a Markdown code fence; remove it"},
	{Pattern(`(?i)^[^#]*:\s+git:\s`), "has a space after git:, where the branch must follow at once"},
	{Pattern(`^[^#"']*(: |- |\[|, ?)\s*\*`), "has a value that starts with *; put it in quotes"},
}

// Explain adds the likely cause, if it sees one, to the error from parsing a
// file of settings.
func Explain(err error, file []byte) error {
	for i, line := range strings.Split(string(Decode(file)), "\n") {
		for _, trap := range traps {
			if trap.line().MatchString(line) {
				return fmt.Errorf("%w (line %d %s)", err, i+1, trap.cause)
			}
		}
	}
	return err
}
