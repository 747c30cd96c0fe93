package shell

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// makefile is a Makefile or a justfile, with every branch of its conditions.
type makefile struct {
	vars           map[string]string
	needs, recipes map[string][]string
}

func parseMakefile(text, dir string, given map[string]string) makefile {
	m := makefile{vars: map[string]string{"MAKE": "make"}, needs: map[string][]string{}, recipes: map[string][]string{}}
	for _, include := range regexp.MustCompile(`(?m)^-?include +(\S+)`).FindAllStringSubmatch(text, maxDepth) {
		path, _ := resolve(dir, include[1])
		text += "\n" + readText(path)
	}
	assignment := regexp.MustCompile(`^(?:export +)?([\w.-]+) *[:?+]*= *"?(.*?)"?$`)
	rule := regexp.MustCompile(`^@?((?:\\:|[^:#\s])(?:\\:|[^:#])*)::?([^;#]*);?(.*)`)
	var targets []string
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\\\n", " "), "\n") {
		recipe := line
		if set := assignment.FindStringSubmatch(line); set != nil {
			m.vars[set[1]] = set[2]
			continue
		} else if head := rule.FindStringSubmatch(line); head != nil {
			targets, recipe = strings.Fields(strings.ReplaceAll(head[1], `\:`, ":")), head[3]
			m.addRule(targets, strings.Fields(strings.ReplaceAll(head[2], `\:`, ":")))
		} else if !strings.HasPrefix(line, "\t") && !strings.HasPrefix(line, " ") {
			continue
		}
		for _, target := range targets[:min(len(targets), maxDepth)] {
			m.recipes[target] = append(m.recipes[target], recipe)
		}
	}
	maps.Copy(m.vars, given)
	return m
}

func (m makefile) addRule(targets, needs []string) {
	for _, target := range targets[:min(len(targets), maxDepth)] {
		// The first target is what runs when none is named.
		if m.needs[target] = append(m.needs[target], needs...); m.needs[""] == nil && target[0] != '.' {
			m.needs[""] = []string{target}
		}
	}
}

// commands returns the shell text of targets and of all that they need.
func (m makefile) commands(targets []string, done map[string]bool) string {
	reference := regexp.MustCompile(`\$\$|\$\([\w.-]+\)|\$\{[\w.-]+\}|\{\{ *[\w.-]+ *\}\}`)
	var source strings.Builder
	var expand func(text string, depth int) string
	budget := maxSteps
	expand = func(text string, depth int) string {
		return reference.ReplaceAllStringFunc(text, func(found string) string {
			value, set := m.vars[strings.Trim(found, "$(){} ")]
			if budget -= 1 + len(value)/64; found == "$$" {
				return "$"
			} else if !set || depth > maxDepth || budget < 0 {
				return unknown
			}
			return expand(value, depth+1)
		})
	}
	for targets = slices.Clone(targets); len(targets) > 0; targets = targets[1:] {
		if target := targets[0]; !done[target] {
			done[target], targets = true, append(targets, m.needs[target]...)
			for _, line := range m.recipes[target] {
				source.WriteString("(:\n" + strings.TrimLeft(expand(line, 0), " \t@+-") + "\n)\n")
			}
		}
	}
	return source.String()
}
