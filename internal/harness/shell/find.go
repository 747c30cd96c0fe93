package shell

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

// findTests are the words of a find that only choose files.
const findTests = "-name -iname -path -ipath -wholename -regex -iregex -regextype -type -empty -size -perm -user -newer " +
	"-mtime -mmin -ctime -cmin -atime -amin -maxdepth -mindepth -depth -prune -xdev -not -a -and -o -or -true -false -E -H -L -P"

// find gives its actions, and whatever reads its output, one word that stands for all
// that it finds. Only a command that writes those files has them looked for.
func (w *walker) find(c command) {
	roots := slices.DeleteFunc(slices.Clone(c.args[1:]), func(arg string) bool { return among(arg, "-E -H -L -P") })
	if end := slices.IndexFunc(roots, func(arg string) bool { return strings.IndexAny(arg, "-(!") == 0 }); end >= 0 {
		roots = roots[:end]
	}
	if len(roots) == 0 {
		roots = []string{"."}
	}
	word, dir := fmt.Sprint(roots[0], "/", unknown, len(w.finds)), c.dir
	var query []string
	var actions [][]string
	for rest := c.args[1:]; len(rest) > 0; rest = rest[1:] {
		switch rest[0] {
		case "-delete":
			// It removes a folder only if that is empty.
			query = append(query, "-depth", "(", "-type", "d", "-o", "-print", ")")
			actions = append(actions, []string{"rm", "-r", word})
		case "-exec", "-execdir", "-ok":
			end := slices.IndexFunc(rest, func(arg string) bool { return arg == ";" || arg == "+" })
			if end < 0 {
				return
			}
			actions = append(actions, w.replaced(rest[1:end], "{}", word))
			query, rest = append(query, "-print"), rest[end:]
		default:
			query = append(query, strings.Replace(rest[0], "-print0", "-print", 1))
		}
	}
	if w.finds != nil {
		w.finds[word] = sync.OnceValue(func() []string { return search(dir, roots, query) })
	}
	c.flagAt = 0
	for _, action := range actions {
		w.wrapped(c, action)
	}
	w.listed = word
}

// search runs a find that has no action but to print. Where it may have one, or takes
// too long, all that is in its roots counts as found.
func search(dir string, roots, query []string) []string {
	const patience = 2 * time.Second
	var all []string
	for _, root := range roots {
		all = append(all, root+"/.")
	}
	if !known(dir) || slices.ContainsFunc(query, func(arg string) bool {
		isNumber := len(arg) > 1 && strings.ContainsAny(arg[1:2], "0123456789")
		return !known(arg) || (isOption(arg) && !isNumber && !among(arg, findTests+" -print"))
	}) {
		return all
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "find", query...)
	cmd.Dir = dir
	// It also fails for one folder that it cannot read, and lists the others.
	out, _ := cmd.Output()
	found := strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
	if ctx.Err() != nil || len(found) > maxSteps {
		return all
	}
	slices.Sort(found)
	return found
}

// found puts what a find has found in the place of the word for that.
func (w *walker) found(words []string) (all []string) {
	for _, word := range words {
		if search := w.finds[word]; search != nil {
			all = append(all, search()...)
		} else {
			all = append(all, word)
		}
	}
	return all
}
