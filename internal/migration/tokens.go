package migration

import (
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/leasefence/leasefence/internal/text"
)

type kind int

const (
	word kind = iota
	symbol
	// quoted is a string, a quoted name or a dollar-quoted body.
	quoted
	comment
	// delimiter is a semicolon, or what MySQL's DELIMITER put in its place.
	delimiter
	// directive is a line for the client alone: DELIMITER, or the \restrict of pg_dump.
	directive
	// unclosed is a quote or comment that runs to the end of the text.
	unclosed
)

type token struct {
	kind  kind
	start int
	text  string
}

func (t token) end() int { return t.start + len(t.text) }

const spaces = " \t\n\f\v"

var (
	dollarTag     = text.Pattern(`^\$(?:[A-Za-z_[:^ascii:]][\w[:^ascii:]]*)?\$`)
	delimiterLine = text.Pattern(`(?i)^delimiter[ \t]+(\S+)[ \t]*(?:\n|$)`)
)

// tokens yields everything in text but white space.
func tokens(text string, dialect Dialect) iter.Seq[token] {
	return func(yield func(token) bool) {
		s := scanner{text: text, dialect: dialect, delimiter: ";", between: true}
		for s.at < len(text) {
			if strings.IndexByte(spaces, text[s.at]) >= 0 {
				s.at++
				continue
			}
			kind, length := s.next(text[s.at:])
			if length < 0 {
				kind, length = unclosed, len(text)-s.at
			}
			if !yield(token{kind, s.at, text[s.at : s.at+length]}) {
				return
			}
			s.at += length
			s.between = kind == delimiter || kind == directive || kind == comment && s.between
		}
	}
}

type scanner struct {
	text      string
	at        int
	dialect   Dialect
	delimiter string
	// between is true where a statement may start.
	between bool
}

// next measures the token that starts rest. The length is -1 if it never ends.
func (s *scanner) next(rest string) (kind, int) {
	if s.startsLineComment(rest) {
		line, _, _ := strings.Cut(rest, "\n")
		return comment, len(line)
	}
	if strings.HasPrefix(rest, "/*") {
		// MySQL runs what is in /*! ... */ and /*M! ... */.
		if s.dialect == MySQL && (strings.HasPrefix(rest, "/*!") || strings.HasPrefix(rest, "/*M!")) {
			return quoted, blockCommentLength(rest, false)
		}
		return comment, blockCommentLength(rest, s.dialect == Postgres)
	}
	if s.dialect == MySQL && s.between {
		if line := delimiterLine().FindStringSubmatch(rest); line != nil {
			s.delimiter = line[1]
			return directive, len(line[0])
		}
	}
	if s.dialect == Postgres && s.between && (strings.HasPrefix(rest, `\restrict `) || strings.HasPrefix(rest, `\unrestrict `)) {
		line, _, _ := strings.Cut(rest, "\n")
		return directive, len(line)
	}
	if strings.HasPrefix(rest, s.delimiter) {
		return delimiter, len(s.delimiter)
	}
	if length := s.quoteLength(rest); length != 0 {
		return quoted, length
	}
	length := 0
	for length < len(rest) && isWordByte(rest[length]) && !strings.HasPrefix(rest[length:], s.delimiter) {
		length++
	}
	if length == 0 {
		return symbol, 1
	}
	return word, length
}

func (s *scanner) startsLineComment(rest string) bool {
	after, dashes := strings.CutPrefix(rest, "--")
	if s.dialect != MySQL {
		return dashes
	}
	// In MySQL 1--1 is a subtraction.
	return rest[0] == '#' || dashes && (after == "" || after[0] <= ' ' || s.between)
}

// quoteLength is zero if no quote starts rest.
func (s *scanner) quoteLength(rest string) int {
	switch c := rest[0]; {
	case c == '\'' || c == '"':
		return quotedLength(rest, 1, c, s.dialect == MySQL)
	case c == '`' && s.dialect != Postgres:
		return quotedLength(rest, 1, c, false)
	case c == '[' && s.dialect == SQLite:
		return lengthThrough(rest, 1, "]")
	case s.dialect != Postgres:
		return 0
	case strings.HasPrefix(rest, "E'") || strings.HasPrefix(rest, "e'"):
		return quotedLength(rest, 2, '\'', true)
	case c == '$':
		if tag := dollarTag().FindString(rest); tag != "" {
			return lengthThrough(rest, len(tag), tag)
		}
	}
	return 0
}

func quotedLength(text string, from int, quote byte, backslashes bool) int {
	for i := from; i < len(text); i++ {
		switch {
		case text[i] == '\\' && backslashes, text[i] == quote && i+1 < len(text) && text[i+1] == quote:
			i++
		case text[i] == quote:
			return i + 1
		}
	}
	return -1
}

func lengthThrough(text string, from int, closer string) int {
	i := strings.Index(text[from:], closer)
	if i < 0 {
		return -1
	}
	return from + i + len(closer)
}

func blockCommentLength(text string, nests bool) int {
	depth := 1
	for i := 2; i+1 < len(text); i++ {
		switch pair := text[i : i+2]; {
		case pair == "/*" && nests:
			depth, i = depth+1, i+1
		case pair == "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || c >= utf8.RuneSelf || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func startsLine(text string, offset int) bool {
	before := strings.TrimRight(text[:offset], " \t")
	return before == "" || strings.HasSuffix(before, "\n")
}
