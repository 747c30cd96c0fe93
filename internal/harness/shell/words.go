package shell

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// maxListings bounds the folders that one command's globs may list.
const maxListings = 256

// Get makes a scope an expand.Environ. This process has the environment that
// the harness gives its shell.
func (s *scope) Get(name string) expand.Variable {
	text := func(value string) expand.Variable {
		if *s.spent += min(len(value), maxValue); len(value) > maxValue || *s.spent > maxBytes {
			value = unknown
		}
		return expand.Variable{Set: true, Kind: expand.String, Str: value}
	}
	list, isList := s.arrays[name]
	if name == "@" || name == "*" {
		list, isList = s.params, true
	}
	if isList {
		for _, item := range list {
			*s.spent += 32 + len(item)
		}
		if *s.spent > maxBytes {
			return text(unknown)
		}
		return expand.Variable{Set: true, Kind: expand.Indexed, List: append([]string{}, list...)}
	}
	if n, err := strconv.Atoi(name); err == nil && n > len(s.params) {
		return expand.Variable{}
	} else if n >= 1 {
		return text(s.params[n-1])
	}
	if name == "PWD" {
		return text(s.dir)
	}
	if value, ok := s.vars[name]; ok {
		return text(value)
	}
	if value, ok := os.LookupEnv(name); ok {
		return text(value)
	}
	if s.sourced && name != "IFS" {
		return text(unknown)
	}
	return expand.Variable{}
}

// Each lists nothing: only ${!prefix*} asks.
func (s *scope) Each(func(string, expand.Variable) bool) {}

func (w *walker) expansion(s *scope) *expand.Config {
	return &expand.Config{
		Env: s,
		CmdSubst: func(out io.Writer, sub *syntax.CmdSubst) error {
			_, err := io.WriteString(out, w.substitute(sub.Stmts, s))
			return err
		},
		ProcSubst: func(sub *syntax.ProcSubst) (string, error) {
			w.substitute(sub.Stmts, s)
			return unknown, nil
		},
		ReadDir2: func(dir string) ([]fs.DirEntry, error) {
			if w.listings++; w.listings > maxListings {
				return nil, fs.ErrNotExist
			}
			return os.ReadDir(dir)
		},
	}
}

// substitute follows a command substitution, whose output the model never sees.
func (w *walker) substitute(list []*syntax.Stmt, s *scope) string {
	reads, printed := len(w.Reads), unknown
	if len(list) == 1 {
		printed = w.statement(list[0], s.clone())
	} else {
		w.statements(list, s.clone())
	}
	w.Reads = w.Reads[:reads]
	return printed
}

func (w *walker) fields(words []*syntax.Word, s *scope) []string {
	var all []string
	for _, word := range words {
		if w.bytes > maxBytes {
			break
		}
		fields, err := guarded(word, func() (fields []string, err error) {
			for field, err := range expand.FieldsSeq(w.expansion(s), word) {
				if w.bytes += 32 + len(field); err != nil || w.bytes > maxBytes {
					return nil, err
				}
				fields = append(fields, field)
			}
			return fields, nil
		})
		if err != nil {
			w.within(word, s.clone())
			fields = []string{unknown}
		}
		all = append(all, fields...)
	}
	return all
}

func (w *walker) literal(word *syntax.Word, s *scope) string {
	return w.text(expand.Literal, word, s)
}

func (w *walker) text(how func(*expand.Config, *syntax.Word) (string, error), word *syntax.Word, s *scope) string {
	if word == nil {
		return ""
	}
	text, err := guarded(word, func() (string, error) { return how(w.expansion(s), word) })
	if err != nil {
		w.within(word, s.clone())
		return unknown
	}
	w.bytes += len(text)
	return text
}

// guarded turns a panic into an error. The parser accepts words, zsh's above
// all, that the expander panics on. It refuses a word with a replacement in it,
// which can multiply a value's size.
func guarded[T any](word *syntax.Word, expandWord func() (T, error)) (result T, err error) {
	defer func() {
		if recover() != nil {
			err = errors.ErrUnsupported
		}
	}()
	syntax.Walk(word, func(n syntax.Node) bool {
		if param, ok := n.(*syntax.ParamExp); ok && param.Repl != nil {
			err = errors.ErrUnsupported
		}
		_, inner := n.(*syntax.Stmt)
		return err == nil && !inner
	})
	if err != nil {
		return result, err
	}
	return expandWord()
}

// prints returns the output of the few commands that others are built from.
func (w *walker) prints(c command) string {
	if len(c.args) == 0 {
		return ""
	}
	switch strings.Join(c.args, " ") {
	case "pwd":
		return c.dir
	case "cat":
		return c.stdin
	case "git rev-parse --show-toplevel":
		return cmp.Or(WorkTree(c.dir), unknown)
	}
	switch name, rest := c.args[0], c.args[1:]; {
	case name == "echo":
		_, words := leadingOptions(rest, "")
		if len(rest) > 0 && strings.Trim(rest[0], "-neE") != "" {
			words = rest
		}
		return strings.Join(words, " ")
	case name == "find":
		return cmp.Or(w.listed, unknown)
	case (name == "which" || name == "command") && len(rest) > 0:
		return rest[len(rest)-1]
	}
	return unknown
}
