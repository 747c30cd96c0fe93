package project

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/leasefence/leasefence/api"
)

// parsePaths reads an entry's patterns: a list, or one alone. They are spelled as
// resource names are, and so compare without regard to case.
func parsePaths(node *yaml.Node) (patterns []api.Resource, _ error) {
	for _, item := range itemsOf(node) {
		item = cmp.Or(item.Alias, item)
		pattern, err := api.ParseResource(item.Value)
		switch {
		case item.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf(`line %d: paths takes a list of patterns in quotes, such as ["**/package-lock.json"]`, item.Line)
		case err != nil:
			return nil, fmt.Errorf("line %d: paths: %w", item.Line, err)
		case pattern.Name[0] == '!':
			return nil, fmt.Errorf("line %d: paths: %q cannot leave files out; list only those that count", item.Line, item.Value)
		case strings.IndexAny(pattern.Name, typographicQuotes) == 0, !doublestar.ValidatePattern(pattern.Key):
			return nil, fmt.Errorf("line %d: paths: %q is not a pattern; check its quotes, brackets and braces", item.Line, item.Value)
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// groupOf returns the resource that a file counts as: the first entry with a
// pattern for it or for a folder above it, or else the file itself.
func (p *Project) groupOf(file api.Resource) api.Resource {
	for _, entry := range p.Resources {
		if slices.ContainsFunc(entry.Paths, func(pattern api.Resource) bool {
			// A name such as app/[id]/page.tsx is meant as it is written.
			return pattern.Covers(file) || doublestar.MatchUnvalidated(pattern.Key+"/**", file.Key) || doublestar.MatchUnvalidated(pattern.Key, file.Key)
		}) {
			return entry.Resource
		}
	}
	return file
}

// Paths returns the patterns of the files that count as r.
func (p *Project) Paths(r api.Resource) (patterns []string) {
	for _, entry := range p.Resources {
		if entry.Key == r.Key {
			for _, pattern := range entry.Paths {
				patterns = append(patterns, pattern.Name)
			}
		}
	}
	return patterns
}
