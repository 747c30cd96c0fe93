package shell

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Push is a push that git itself would make.
type Push struct {
	// Dir is where git runs, or empty if that is only known at run time.
	Dir string
	// Force names the form that lets the push rewrite or delete a remote ref.
	Force string
	// Branches are the remote branches that it would move.
	Branches []string
	// Unknown is true if it may also move a branch only known at run time.
	Unknown bool
}

// pushOptions are the long options of push and send-pack. Git accepts any
// prefix that fits just one of them.
var pushOptions = strings.Fields(`all atomic branches delete dry-run exec follow-tags force force-if-includes
	force-with-lease help ipv4 ipv6 mirror porcelain progress prune push-option quiet receive-pack recurse-submodules
	repo set-upstream signed tags thin verbose verify`)

var valuedPushOptions = []string{"exec", "push-option", "receive-pack", "recurse-submodules", "repo"}

// pinnedLease matches a lease that names the commit it expects. A ref's name
// in that place moves with every fetch.
var pinnedLease = regexp.MustCompile(`^[^:]+:([0-9a-fA-F]{7,64})?$`)

// pushRequest is a push's command line.
type pushRequest struct {
	on       options
	operands []string
}

func parsePush(args []string) pushRequest {
	r := pushRequest{on: options{}}
	short := map[string]string{"-f": "force", "-d": "delete", "-n": "dry-run", "-h": "help"}
	for len(args) > 0 {
		switch arg := args[0]; {
		case arg == "--":
			r.operands, args = append(r.operands, args[1:]...), nil
		case strings.HasPrefix(arg, "--"):
			args = r.long(arg[2:], args[1:])
		case isOption(arg):
			found := options{}
			args = found.take(args, []string{"-o"})
			for name := range found {
				r.on[short[name]] = ""
			}
		default:
			r.operands, args = append(r.operands, arg), args[1:]
		}
	}
	return r
}

func (r pushRequest) long(arg string, rest []string) []string {
	typed, value, attached := strings.Cut(arg, "=")
	typed, negated := strings.CutPrefix(typed, "no-")
	names := []string{typed}
	if !slices.Contains(pushOptions, typed) {
		names = slices.DeleteFunc(slices.Clone(pushOptions), func(name string) bool { return !strings.HasPrefix(name, typed) })
	}
	for _, name := range names {
		switch {
		case negated:
			delete(r.on, name)
		case name == "force-with-lease" && pinnedLease.MatchString(value):
		case len(names) == 1 && !attached && slices.Contains(valuedPushOptions, name) && len(rest) > 0:
			r.on[name], rest = rest[0], rest[1:]
		default:
			r.on[name] = value
		}
	}
	return rest
}

func (r pushRequest) force() string {
	for _, name := range []string{"force", "force-with-lease", "mirror", "delete", "prune"} {
		if r.on.has(name) {
			return "--" + name
		}
	}
	return ""
}

// pushPlan works out where a push goes, as git would.
type pushPlan struct {
	Push
	git     gitCall
	config  gitConfig
	current string
}

func (g gitCall) push(args []string) {
	request := parsePush(args)
	if request.on.has("dry-run", "help") {
		return
	}
	p := pushPlan{Push: Push{Force: request.force()}, git: g, config: g.config(), current: g.changes.branch}
	if known(g.scope.dir) {
		p.Dir = g.scope.dir
	}
	if p.current == "" {
		if p.current, _ = g.ask(g.scope.dir, "symbolic-ref", "--short", "-q", "HEAD"); p.current == "" {
			p.current = unknown
		}
	}
	p.plan(request)
	g.Pushes = append(g.Pushes, p.Push)
}

func (p *pushPlan) plan(request pushRequest) {
	remote := cmp.Or(request.on["repo"], p.config.last("branch."+p.current+".pushremote"),
		p.config.last("remote.pushdefault"), p.config.last("branch."+p.current+".remote"), "origin")
	var refspecs []string
	if len(request.operands) > 0 {
		remote, refspecs = request.operands[0], request.operands[1:]
	}
	key := "remote." + remote
	if !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(p.config.last(key+".mirror"))) {
		p.forced("the setting " + key + ".mirror")
	}
	configured := p.config[key+".push"]
	switch mode := p.config.last("push.default"); {
	case request.on.has("all", "branches", "mirror"):
		p.refspec(":", "")
	case len(refspecs) > 0:
		p.typed(refspecs, key)
	case request.on.has("tags"):
	case len(configured) > 0:
		for _, refspec := range configured {
			p.refspec(refspec, " in the setting "+key+".push")
		}
	case mode == "matching":
		p.refspec(":", "")
	default:
		// A word that is not known could be a remote and a refspec at once.
		p.Unknown = !known(remote)
		p.typed([]string{"HEAD"}, key)
	}
}

// typed adds the refspecs of the command line. One with no destination takes
// it, and any "+", from the configuration.
func (p *pushPlan) typed(refspecs []string, key string) {
	for i, refspec := range refspecs {
		if refspec == "tag" || (i > 0 && refspecs[i-1] == "tag") {
			continue
		}
		p.refspec(refspec, "")
		if strings.Contains(refspec, ":") {
			continue
		}
		branch := p.branchName(refspec)
		for _, configured := range p.config[key+".push"] {
			source, target, _ := strings.Cut(strings.TrimPrefix(configured, "+"), ":")
			if mapped, ok := mapRef(source, cmp.Or(target, source), branch); ok {
				p.add(mapped)
				if strings.HasPrefix(configured, "+") {
					p.forced(`a "+" refspec in the setting ` + key + ".push")
				}
			}
		}
		mode, upstream := p.config.last("push.default"), p.config.last("branch."+branch+".merge")
		if (mode == "upstream" || mode == "tracking") && upstream != "" {
			p.add(upstream)
		}
	}
}

func (p *pushPlan) refspec(refspec, where string) {
	refspec, plus := strings.CutPrefix(refspec, "+")
	if plus {
		p.forced(`a "+" refspec` + where)
	}
	if refspec == ":" {
		refspec = "refs/heads/*"
	}
	source, target, mapped := strings.Cut(refspec, ":")
	if mapped && source == "" {
		p.forced(`a refspec that starts with ":"` + where)
	}
	target = cmp.Or(target, source)
	switch {
	case strings.HasPrefix(source, "^"), strings.HasPrefix(target, "refs/tags/"):
	case !strings.Contains(source, "*"):
		p.add(target)
	default:
		listing, ok := p.git.ask(p.git.scope.dir, "for-each-ref", "--format=%(refname)")
		p.Unknown = p.Unknown || !ok
		for _, ref := range append(strings.Fields(listing), p.current) {
			if mapped, ok := mapRef(source, target, ref); ok {
				p.add(mapped)
			}
		}
	}
}

// mapRef applies a refspec's two sides to one local ref.
func mapRef(source, target, ref string) (string, bool) {
	full := func(name string) string {
		if strings.HasPrefix(name, "refs/") {
			return name
		}
		return "refs/heads/" + name
	}
	before, after, pattern := strings.Cut(full(source), "*")
	if !pattern {
		return target, before == full(ref)
	}
	rest, starts := strings.CutPrefix(full(ref), before)
	middle, ends := strings.CutSuffix(rest, after)
	return strings.Replace(target, "*", middle, 1), starts && ends
}

func (p *pushPlan) forced(form string) { p.Force = cmp.Or(p.Force, form) }

func (p *pushPlan) branchName(ref string) string {
	if ref == "HEAD" || ref == "@" {
		return p.current
	}
	ref = strings.ReplaceAll(ref, currentBranch, p.current)
	return strings.TrimPrefix(strings.TrimPrefix(ref, "refs/heads/"), "heads/")
}

func (p *pushPlan) add(ref string) {
	switch branch := p.branchName(ref); {
	case strings.HasPrefix(branch, "refs/") && known(branch), strings.HasPrefix(branch, "refs/tags/"):
	case branch == "" || !known(branch):
		p.Unknown = true
	case !slices.Contains(p.Branches, branch):
		p.Branches = append(p.Branches, branch)
	}
}
