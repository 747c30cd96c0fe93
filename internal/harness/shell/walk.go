package shell

import (
	"errors"
	"maps"
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Bounds on the work for one command, since loops and functions multiply it.
const (
	maxDepth = 16
	maxSteps = 20_000
	maxText  = 1 << 20
	// maxBytes is for all that its words expand to.
	maxBytes = 16 << 20
	// A longer value of a variable is unknown.
	maxValue = 16 << 10
)

// Limits says in words what makes a command Incomplete.
const Limits = "1 MiB of text, 20,000 commands, 16 MiB of expanded words, or deep nesting"

// walker visits the statements of a command in the order of a run.
type walker struct {
	Effects
	functions map[string]function
	// finds has the search for each word that stands for what a find lists, and listed is the last
	// such word. It is nil inside a task or a script, where only the runs count.
	finds  map[string]func() []string
	listed string
	// chooses is true in a script, which may serve many ends: a branch that its arguments rule out is skipped.
	chooses bool

	// source is the command itself, and typed the words of the call in it that is being followed.
	source, typed string
	// at is where typed starts, if a program can go before it.
	at int
	// diffed are the paths of the last git diff, which may be applied in reverse.
	diffed []string
	// output is the file that the statement is redirected to.
	output string
	// addsTree is true once the command has made a work tree.
	addsTree bool
	// nested is true inside text that is not the command itself, where offsets
	// mean nothing to the caller.
	nested                        bool
	depth, steps, listings, bytes int
}

type function struct {
	body   *syntax.Stmt
	nested bool
}

// scope is the part of a shell's state that a subshell copies.
type scope struct {
	dir, oldDir string
	pushed      []string
	vars        map[string]string
	// shared is true if vars must be copied before it is changed.
	shared bool
	arrays map[string][]string
	params []string
	// sourced is true once a file may have set any variable.
	sourced bool
	under   []Call
	stdin   string
	// spent counts toward maxBytes.
	spent *int
}

func (s *scope) clone() *scope {
	s.shared = true
	c := *s
	*s.spent += 32 * len(s.arrays)
	c.arrays = maps.Clone(s.arrays)
	return &c
}

func (s *scope) set(name, value string) {
	if s.shared {
		*s.spent += 32 * len(s.vars)
		s.vars, s.shared = maps.Collect(maps.All(s.vars)), false
	}
	s.vars[name] = value
}

var errTooDeep = errors.New("the command is nested too deeply")

// shallow stops the parser, which recurses without limit, before its stack grows large.
type shallow struct{ *strings.Reader }

func (r shallow) Read(p []byte) (int, error) {
	const maxFrames = 2000
	if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, errTooDeep
	}
	return r.Reader.Read(p)
}

func (w *walker) script(source string, s *scope) {
	if w.bytes += len(source); len(source) > maxText || w.bytes > maxBytes {
		w.Incomplete = true
		return
	}
	for _, language := range []syntax.LangVariant{syntax.LangBash, syntax.LangZsh} {
		file, err := syntax.NewParser(syntax.Variant(language)).Parse(shallow{strings.NewReader(source)}, "")
		if errors.Is(err, errTooDeep) {
			w.Incomplete = true
			return
		} else if err == nil {
			w.statements(file.Stmts, s)
			return
		}
	}
	// A shell runs the lines before a syntax error, and PowerShell has another
	// grammar, so what does not parse is still read word by word.
	unquoted := strings.NewReplacer(`"`, "", "'", "").Replace(source)
	for piece := range strings.FieldsFuncSeq(unquoted, func(r rune) bool { return strings.ContainsRune("\n;&|(){}`", r) }) {
		if !w.nested {
			w.typed, w.at = strings.TrimSpace(piece), -1
		}
		w.run(command{args: strings.Fields(piece), scope: s})
	}
}

// inner follows text that a command hands to a shell.
func (w *walker) inner(source string, s *scope) {
	w.descend(true, func() { w.script(source, s) })
}

func (w *walker) descend(nested bool, visit func()) {
	if w.depth >= maxDepth {
		w.Incomplete = true
		return
	}
	was := w.nested
	w.depth, w.nested = w.depth+1, nested
	visit()
	w.depth, w.nested = w.depth-1, was
}

func (w *walker) statements(list []*syntax.Stmt, s *scope) {
	for _, stmt := range list {
		w.statement(stmt, s)
	}
}

// statement returns what the statement prints, where that is plain text.
func (w *walker) statement(stmt *syntax.Stmt, s *scope) string {
	if w.steps++; w.steps > maxSteps || w.bytes > maxBytes {
		w.Incomplete = true
		return unknown
	}
	if stmt.Background {
		s = s.clone()
	}
	stdin, output, reads := s.stdin, w.output, len(w.Reads)
	diverted := w.redirects(stmt.Redirs, s)
	printed := w.compound(stmt.Cmd, s)
	if s.stdin, w.output = stdin, output; diverted {
		w.Reads = w.Reads[:reads]
	}
	return printed
}

func (w *walker) compound(cmd syntax.Command, s *scope) string {
	switch cmd := cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		return w.call(cmd, s)
	case *syntax.BinaryCmd:
		if cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll {
			right := s.clone()
			right.stdin = w.statement(cmd.X, s.clone())
			return w.statement(cmd.Y, right)
		}
		if holds, sure := w.condition([]*syntax.Stmt{cmd.X}, s); !sure || holds == (cmd.Op == syntax.AndStmt) {
			w.statement(cmd.Y, s)
		}
	case *syntax.IfClause:
		w.ifClause(cmd, s)
	case *syntax.CaseClause:
		w.caseClause(cmd, s)
	case *syntax.Subshell:
		w.statements(cmd.Stmts, s.clone())
	case *syntax.DeclClause:
		for _, assign := range cmd.Args {
			w.assign(assign, s)
		}
	case *syntax.ForClause:
		w.loop(cmd, s)
	case *syntax.FuncDecl:
		if cmd.Name != nil {
			w.functions[cmd.Name.Value] = function{cmd.Body, w.nested}
		}
		// The function may be called in a way that cannot be followed.
		if !w.chooses {
			w.statement(cmd.Body, s.clone())
		}
	default:
		w.within(cmd, s)
	}
	return unknown
}

// within visits the statements inside any other construct.
func (w *walker) within(node syntax.Node, s *scope) {
	syntax.Walk(node, func(n syntax.Node) bool {
		stmt, ok := n.(*syntax.Stmt)
		if ok {
			w.statement(stmt, s)
		}
		return !ok
	})
}

// redirects notes what they write and feed, and reports whether they take the
// output away from the model.
func (w *walker) redirects(list []*syntax.Redirect, s *scope) (diverted bool) {
	for _, r := range list {
		target := w.literal(r.Word, s)
		switch op := r.Op.String(); {
		case op == "<<<":
			s.stdin = target
		case strings.HasPrefix(op, "<<"):
			s.stdin = w.text(expand.Document, r.Hdoc, s)
		case op == ">&" && strings.Trim(target, "0123456789-") == "":
		case strings.Contains(op, ">"):
			w.write(s.dir, target, false)
			if r.N == nil || r.N.Value == "1" {
				diverted, w.output = true, enter(s.dir, target)
			}
		}
	}
	return diverted
}

func (w *walker) assign(assign *syntax.Assign, s *scope) {
	switch {
	case assign.Name == nil:
		if name, value, ok := strings.Cut(w.literal(assign.Value, s), "="); ok {
			s.set(name, value)
		}
	case assign.Array != nil:
		var list []string
		if assign.Append {
			list = append(list, s.arrays[assign.Name.Value]...)
		}
		for _, element := range assign.Array.Elems {
			if element.Value != nil {
				list = append(list, w.fields([]*syntax.Word{element.Value}, s)...)
			}
		}
		if s.arrays == nil {
			s.arrays = map[string][]string{}
		}
		s.arrays[assign.Name.Value] = list
	case assign.Append:
		s.set(assign.Name.Value, s.vars[assign.Name.Value]+w.literal(assign.Value, s))
	case !assign.Naked:
		s.set(assign.Name.Value, w.literal(assign.Value, s))
	}
}

func (w *walker) call(expr *syntax.CallExpr, s *scope) string {
	args := w.fields(expr.Args, s)
	if len(args) > 0 && len(expr.Assigns) > 0 {
		s = s.clone()
	}
	for _, assign := range expr.Assigns {
		w.assign(assign, s)
	}
	c := command{args: args, scope: s}
	if !w.nested {
		if c.flagAt = flagOffset(expr); len(args) > 0 {
			w.at = min(int(expr.Args[0].Pos().Offset()), len(w.source))
			w.typed = w.source[w.at:min(int(expr.End().Offset()), len(w.source))]
			if among(args[0], ". source eval exec command builtin noglob nocorrect trap") {
				w.at = -1
			}
		}
	}
	w.run(c)
	return w.prints(c)
}
