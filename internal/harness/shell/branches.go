package shell

import (
	"slices"
	"strings"

	"github.com/tidwall/match"
	"mvdan.cc/sh/v3/syntax"
)

func (w *walker) loop(clause *syntax.ForClause, s *scope) {
	iter, ok := clause.Loop.(*syntax.WordIter)
	if !ok {
		w.within(clause, s)
		return
	}
	const maxRounds = 100
	items := w.fields(iter.Items, s)
	if len(items) == 0 || len(items) > maxRounds {
		items = append(items[:min(len(items), maxRounds)], unknown)
	}
	for _, item := range items {
		s.set(iter.Name.Value, item)
		w.statements(clause.Do, s)
	}
}

func (w *walker) ifClause(clause *syntax.IfClause, s *scope) {
	for holds, sure := false, false; clause != nil && !holds; clause = clause.Else {
		if holds, sure = w.condition(clause.Cond, s); holds || !sure {
			w.statements(clause.Then, s)
		}
	}
}

func (w *walker) caseClause(clause *syntax.CaseClause, s *scope) {
	word := w.literal(clause.Word, s)
	fits := func(pattern *syntax.Word) bool {
		matched, _ := match.MatchLimit(word, w.literal(pattern, s), matchPatience)
		return matched
	}
	for _, item := range clause.Items {
		if fit := slices.ContainsFunc(item.Patterns, fits); !w.chooses || !known(word) {
			w.statements(item.Stmts, s)
		} else if fit {
			w.statements(item.Stmts, s)
			return
		}
	}
}

// condition visits one. It is sure of the outcome if that only compares two known words.
func (w *walker) condition(list []*syntax.Stmt, s *scope) (holds, sure bool) {
	if w.statements(list, s); !w.chooses || len(list) != 1 {
		return false, false
	}
	var left, operator, right string
	switch cmd := list[0].Cmd.(type) {
	case *syntax.CallExpr:
		if args := cmd.Args; (len(args) == 5 && args[0].Lit() == "[") || (len(args) == 4 && args[0].Lit() == "test") {
			left, operator, right = w.literal(args[1], s), args[2].Lit(), w.literal(args[3], s)
		}
	case *syntax.TestClause:
		if test, ok := cmd.X.(*syntax.BinaryTest); ok {
			x, _ := test.X.(*syntax.Word)
			y, _ := test.Y.(*syntax.Word)
			left, operator, right = w.literal(x, s), test.Op.String(), w.literal(y, s)
		}
	}
	if !among(operator, "= == !=") || !known(left+right) || strings.ContainsAny(right, "*?[") {
		return false, false
	}
	return (left == right) == (operator != "!=") != list[0].Negated, true
}
