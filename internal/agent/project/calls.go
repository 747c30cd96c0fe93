package project

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// ToolPrefix starts the name of every MCP tool, and ToolJoint stands between its
// server and the rest.
const (
	ToolPrefix = "mcp__"
	ToolJoint  = "__"
)

func (r Resource) onlyCalled() bool {
	return len(r.Commands)+len(r.Tools) > 0 && r.Database == nil && r.Paths == nil
}

// parseCalls reads an entry's commands and tools.
func (r *Resource) parseCalls(commands, tools *yaml.Node) (err error) {
	if r.Commands, err = parsePatterns("commands", `["make deploy*"]`, commands, checkCommand); err == nil {
		r.Tools, err = parsePatterns("tools", `["mcp__vercel__deploy*"]`, tools, checkTool)
	}
	return err
}

// itemsOf reads a list, or one item alone.
func itemsOf(node *yaml.Node) []*yaml.Node {
	switch {
	case node == nil:
		return nil
	case node.Kind == yaml.SequenceNode:
		return node.Content
	}
	return []*yaml.Node{node}
}

func parsePatterns(key, example string, node *yaml.Node, check func(string) error) (patterns []string, _ error) {
	for _, item := range itemsOf(node) {
		item = cmp.Or(item.Alias, item)
		pattern := strings.Join(strings.Fields(item.Value), " ")
		if item.Kind != yaml.ScalarNode || isNull(item) || pattern == "" {
			return nil, fmt.Errorf("line %d: %s takes a list of patterns in quotes, such as %s", item.Line, key, example)
		}
		err := check(pattern)
		if sign := strings.IndexAny(pattern, "&|;<>()[]{}^$!`'\"\\”’"+typographicQuotes); sign >= 0 {
			err = fmt.Errorf("has %q; a pattern is plain words, in which only * and ? are special", []rune(pattern[sign:])[0])
		} else if strings.Contains(pattern, ", ") || strings.Contains(strings.TrimSpace(item.Value), "\n") {
			err = fmt.Errorf("looks like several patterns; write a list, such as %s", example)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %s: %.100q %w", item.Line, key, pattern, err)
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

func namesSomething(pattern string) bool {
	return strings.ContainsFunc(pattern, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
}

func checkCommand(pattern string) error {
	first, _, _ := strings.Cut(pattern, " ")
	switch {
	case !namesSomething(path.Base(first)):
		return errors.New("would match every program; start it with a program's name")
	case strings.Contains(first, "="):
		return errors.New("starts with a variable; start it with the program, which matches whatever is set before it")
	case first == "leasefence":
		return errors.New("is leasefence itself; give the command that must run under it")
	}
	return nil
}

func checkTool(pattern string) error {
	rest, prefixed := strings.CutPrefix(strings.ToLower(pattern), ToolPrefix)
	server, tool, joined := strings.Cut(rest, ToolJoint)
	switch {
	case !namesSomething(rest) || slices.Contains([]string{"mcp*", "mcp_*"}, rest):
		return errors.New("would match every tool; name a server, as in mcp__vercel__*")
	case strings.Contains(rest, ".*"):
		return errors.New("looks like a regular expression; write * in place of .*")
	case !prefixed || server == "" || (joined && tool == "") || strings.Contains(rest, " "):
		return errors.New("is not of the form mcp__SERVER__TOOL, which is the spelling here for every harness")
	}
	return nil
}
