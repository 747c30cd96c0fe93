package api

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// ShellQuote returns text as one word of a POSIX shell command.
func ShellQuote(text string) string {
	plain := func(r rune) bool {
		return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-./:@+,", r))
	}
	if text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !plain(r) }) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Printable returns users' text as one line that is safe on a terminal:
// control and formatting characters are written as Go escapes.
func Printable(text string) string {
	var b strings.Builder
	b.Grow(len(text))
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Clip shortens text to at most limit bytes, ending it with "…" if it was cut.
func Clip(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit {
		return text
	}
	if limit < len(mark) {
		return ""
	}
	end := limit - len(mark)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + mark
}

// secretPattern also matches a secret that was cut short, or whose case was changed.
var secretPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`((?i:lfl_[0-9a-z]+|lfk))_(?:[A-Z2-7]{12,}|(?i:[a-z2-7]{24,}))`)
})

// Redact replaces the secret part of every lease id and API key in text.
func Redact(text string) string {
	if !strings.Contains(text, "_") || !strings.Contains(text, "lf") && !strings.Contains(text, "LF") {
		return text
	}
	return secretPattern().ReplaceAllString(text, "${1}_[redacted]")
}
