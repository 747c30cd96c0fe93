package doctor

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/cli/version"
)

// noticeableSkew is where times in a message start to mislead.
const noticeableSkew = 2 * time.Second

// endpoint is one of the configured URLs.
type endpoint struct {
	*client.Client
	url *url.URL
	// anyResource is a name that the key may look at.
	anyResource string
}

// examineService asks each server by itself, since a client that fails over
// would hide one that is down. It returns one that the key works on, or nil.
func examineService(ctx context.Context, cfg client.Config, resources []project.Resource) (checks []Check, usable *endpoint) {
	if _, err := client.New(cfg); err != nil {
		return []Check{failed("service", "", err)}, nil
	}
	urls := cfg.URLs
	if len(urls) == 0 {
		urls = []string{client.DefaultURL}
	}
	var down []Check
	for _, link := range urls {
		s, ready, err := reach(ctx, cfg, link)
		if err != nil {
			down = append(down, s.unreachable(err))
			continue
		}
		keyChecks, accepted := s.examineKey(ctx, cfg.APIKey, resources)
		found := slices.Concat([]Check{s.describe(ready)}, examineStore(ready), keyChecks)
		if accepted && usable == nil {
			usable, found = s, append(found, s.examineClock(ctx))
		}
		// Servers that share a store and keys say the same of them.
		checks = append(checks, slices.DeleteFunc(found, func(c Check) bool { return slices.Contains(checks, c) })...)
	}
	if len(down) < len(urls) {
		for i := range down {
			down[i].Status, down[i].Command = Warn, ""
		}
	}
	return append(down, checks...), usable
}

func reach(ctx context.Context, cfg client.Config, link string) (s *endpoint, ready api.Readiness, err error) {
	cfg.URLs, cfg.RetryFor = []string{link}, -1
	s = &endpoint{url: &url.URL{}, anyResource: "doctor"}
	if s.Client, err = client.New(cfg); err != nil {
		return s, ready, err
	}
	if parsed, err := url.Parse(strings.TrimSpace(link)); err == nil {
		// The rest of a URL may hold a password.
		s.url = &url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}
	}
	ready, err = s.Ready(ctx)
	if err == nil && ready.Store == "" {
		err = errors.New("it answers, but not as Leasefence does")
	}
	return s, ready, err
}

func (s *endpoint) unreachable(err error) Check {
	check := failed("service", s.url.String(), err)
	if s.url.String() == client.DefaultURL && !errors.Is(err, api.ErrInvalid) {
		return check.with("leasefence serve")
	}
	return check
}

func (s *endpoint) local() bool {
	address, err := netip.ParseAddr(s.url.Hostname())
	return strings.EqualFold(s.url.Hostname(), "localhost") || (err == nil && address.IsLoopback())
}

func (s *endpoint) describe(ready api.Readiness) Check {
	check := finding(OK, "service", s.url.String(), "ready, version %s", ready.Version)
	if ready.Version != version.String() {
		check.Detail += "; this program is " + version.String()
	}
	if s.url.Scheme == "http" && !s.local() {
		check.Status = Warn
		check.Detail += ". Without HTTPS, keys and lease ids cross the network in the clear"
	}
	return check
}

func examineStore(ready api.Readiness) (checks []Check) {
	for _, warning := range ready.Warnings {
		checks = append(checks, finding(Warn, "store", ready.Store, "%s", warning))
	}
	if checks == nil {
		return []Check{finding(OK, "store", ready.Store, "a grant is on disk before it is answered")}
	}
	return checks
}

// examineKey also reports whether the key may look at the namespace.
func (s *endpoint) examineKey(ctx context.Context, key string, resources []project.Resource) (checks []Check, accepted bool) {
	who, err := s.Whoami(ctx)
	switch {
	case err != nil:
		return []Check{failed("key", "", err)}, false
	case who.Key == "":
		return []Check{s.keyless(key)}, true
	case len(who.Namespaces) > 0 && !slices.Contains(who.Namespaces, s.Namespace()):
		return []Check{finding(Fail, "key", who.Key, "it is for the namespaces %q, and this project works in %q", who.Namespaces, s.Namespace())}, false
	}
	check := finding(OK, "key", who.Key, "the %s role in the namespace %q", who.Role, s.Namespace())
	if who.Role == api.RoleReader {
		check.Status, check.Command = Warn, "leasefence keygen NAME --role agent --keys-file FILE"
		check.Detail += ", which can look but cannot hold a lease"
	}
	checks = []Check{check}
	if len(who.Prefixes) == 0 {
		return checks, true
	}
	s.anyResource = who.Prefixes[0]
	for _, r := range resources {
		if !slices.ContainsFunc(who.Prefixes, func(raw string) bool {
			prefix, err := api.ParseResource(raw)
			return err == nil && prefix.Covers(r.Resource)
		}) {
			checks = append(checks, finding(Warn, "key", who.Key, "it is limited to %q, so it cannot lease all of %q", who.Prefixes, r.Name))
		}
	}
	return checks, true
}

func (s *endpoint) keyless(key string) Check {
	check := finding(OK, "key", "", "the service has no keys, so everyone who can connect is an admin")
	if strings.TrimSpace(key) != "" {
		check.Status, check.Detail = Warn, check.Detail+", and the key that is set here is ignored"
	}
	if !s.local() {
		check.Status = Warn
	}
	return check.with("leasefence keygen NAME --keys-file FILE; leasefence serve --keys-file FILE")
}

// examineClock counts only the skew that the request's own duration cannot explain.
func (s *endpoint) examineClock(ctx context.Context) Check {
	sent := time.Now()
	page, err := s.Leases(ctx, api.LeasesQuery{Resource: s.anyResource, Limit: 1})
	if err != nil {
		return failed("clock", "", err)
	}
	const harmless = "The store's clock alone decides a lease, but the times that it shows will mislead: set the clocks"
	switch ahead, behind := time.Until(page.AsOf), sent.Sub(page.AsOf); {
	case ahead > noticeableSkew:
		return finding(Warn, "clock", "", "the store's is %s ahead of this machine's. %s", ahead.Round(time.Second), harmless)
	case behind > noticeableSkew:
		return finding(Warn, "clock", "", "the store's is %s behind this machine's. %s", behind.Round(time.Second), harmless)
	}
	return finding(OK, "clock", "", "the store's is within %s of this machine's", noticeableSkew)
}
