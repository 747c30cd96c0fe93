package migration

import (
	"iter"
	"strings"
)

// Request yields the statements that a client sent in one piece, each with the offset at
// which it starts. It refuses nothing, since the server will judge them.
func Request(text string, dialect Dialect) iter.Seq2[int, Statement] {
	return func(yield func(int, Statement) bool) {
		p := splitter{script: Script{Text: strings.ReplaceAll(text, "\r", "\n")}, dialect: dialect}
		more := func() bool {
			done := p.statements
			p.statements = nil
			return done == nil || yield(p.start, done[0])
		}
		for t := range tokens(p.script.Text, dialect) {
			if p.take(t) != nil || !more() {
				return
			}
		}
		p.flush()
		more()
	}
}

// Shape is the statement's words and symbols in upper case, with ? for what is quoted.
func (s Statement) Shape() string { return s.shape }
