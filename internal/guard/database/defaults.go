package database

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/internal/guard/database/dburl"
	"github.com/leasefence/leasefence/internal/text"
)

// A program that does not load .env may have a database of its own for when the variable is
// not set, as a test's settings do. Setting the variable from .env would take it to another.

// programTypes are the endings of the files that are searched for such a default.
var programTypes = strings.Fields(".py .rb .js .mjs .cjs .ts .mts .cts .go .rs .java .kt .scala .clj .cs .php .ex .exs .sh .yml .yaml .properties")

var (
	lineComment = text.Pattern(`(?m)^\s*(#|//|/?\*).*`)
	loadsDotenv = text.Pattern(`(?im)dotenv|read_env|env_file|loadenv|decouple|(\bsource|^\s*\.) \S*\.env\b`)
	// literal is what may be a URL, at the start of a string or of a ${NAME:default}, after any name that its line assigns.
	literal = text.Pattern(`(?m)(?:^\s*(?:\w+ )*?(\w+)(?:: \w+)? ?:?= ?)?(?:f?["'\x60]|\$\{\w+:?[-=:])([\w+]+:[^\s"'\x60}]+)`)
)

// defaultIn reports whether a program reads a variable, and has another database than value for it
// within two lines, written out or as a constant.
func defaultIn(data []byte, variable, value string) bool {
	has := func(word string) bool { return bytes.Contains(data, []byte(word)) }
	if !has(variable) && !has(strings.ToLower(variable)) || !has("://") && !has("sqlite") && !has("file:") {
		return false
	}
	source := lineComment().ReplaceAllString(string(data), "")
	// A value that is simply given to the variable does not depend on it. Libraries and typed settings read it in lower case.
	name := regexp.QuoteMeta(variable)
	given := regexp.MustCompile(`(?i:(set|stub|put)_?(env|var|property)\w*\(\s*["']` + name + `["'],|\b` + name + `["'\]]*\s*(=>?|:))\s*f?["'\x60].*`)
	source = given.ReplaceAllString(source, "")
	reads := regexp.MustCompile(`\b(`+name+`\b|(?i:dj_`+name+`\.config|`+name+`: \w+ =)).*(\n.*){0,2}`).FindAllStringIndex(source, -1)
	for _, at := range literal().FindAllStringSubmatchIndex(source, -1) {
		isDefault := slices.ContainsFunc(reads, func(read []int) bool {
			named := at[2] >= 0 && strings.Contains(source[read[0]:read[1]], source[at[2]:at[3]])
			return named || read[0] < at[4] && at[4] < read[1]
		})
		if isDefault && isAnother(source[at[4]:at[5]], value) {
			return !loadsDotenv().MatchString(source)
		}
	}
	return false
}

func isAnother(link, value string) bool {
	_, err := dburl.Parse(link)
	return err == nil && link != value && addressOf("", link) != addressOf("", value)
}
