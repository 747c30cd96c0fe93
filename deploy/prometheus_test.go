package deploy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
)

func promtool(t *testing.T) string { return testkit.Program(t, "Prometheus", "promtool", "promtool") }

func alertNames(t *testing.T) (names []string) {
	var file struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	readYAML(t, "prometheus/alerts.yml", &file)
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			names = append(names, rule.Alert)
		}
	}
	return names
}

func TestEveryAlertPassesItsRuleTests(t *testing.T) {
	t.Parallel()
	output(t, command(nil, promtool(t), "check", "config", "--lint-fatal", "prometheus/prometheus.yml"))
	output(t, command(nil, promtool(t), "test", "rules", "prometheus/alerts_test.yml"))

	var file struct {
		Tests []struct {
			Checks []struct {
				Alertname string
				Expected  []any `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	readYAML(t, "prometheus/alerts_test.yml", &file)
	fires, quiet := map[string]bool{}, map[string]bool{}
	for _, test := range file.Tests {
		for _, check := range test.Checks {
			if len(check.Expected) > 0 {
				fires[check.Alertname] = true
			} else {
				quiet[check.Alertname] = true
			}
		}
	}
	for _, name := range alertNames(t) {
		if !fires[name] || !quiet[name] {
			t.Errorf("%s needs a test in which it fires, and one in which it is quiet", name)
		}
	}
}

// monitor is a Prometheus with our settings and rules, but quicker, that
// scrapes a machine's service.
type monitor struct {
	t   *testing.T
	url string
	// unseen is the alerts whose fault has yet to be staged.
	unseen []string
}

func startMonitor(m *machine) *monitor {
	const target = `"leasefence:7433"`
	t, address := m.t, "127.0.0.1:"+freePort(m.t)
	prometheus := testkit.Program(t, "Prometheus", "prometheus", "prometheus")
	settings := read(t, "prometheus/prometheus.yml")
	if strings.Count(settings, "targets:") != 1 || !strings.Contains(settings, "["+target+"]") {
		t.Fatalf("prometheus.yml must have the one target %s", target)
	}
	m.mount("/prometheus.yml", strings.NewReplacer(target, `"127.0.0.1:`+m.servicePort+`"`, "15s", "500ms").Replace(settings))
	m.mount("/alerts.yml", read(t, "prometheus/alerts.yml"))
	p := testkit.Start(t, command(nil, prometheus,
		"--config.file", m.root+"/prometheus.yml", "--storage.tsdb.path", m.root+"/tsdb", "--web.listen-address", address))
	await(t, p, answers("http://"+address+"/-/ready"))
	return &monitor{t: t, url: "http://" + address, unseen: alertNames(t)}
}

// hasData reports whether a query returns a number.
func (p *monitor) hasData(query string) bool {
	p.t.Helper()
	_, body := get(p.url + "/api/v1/query?query=" + url.QueryEscape(query))
	if gjson.Get(body, "status").String() != "success" {
		p.t.Fatalf("%s: %s", query, body)
	}
	return slices.ContainsFunc(strs(gjson.Get(body, "data.result.#.value.1")), func(value string) bool { return value != "NaN" })
}

// await repeats provoke, if there is one, until a query returns a number.
func (p *monitor) await(query string, provoke func()) {
	p.t.Helper()
	testkit.Eventually(p.t, "data from "+query, func() bool {
		if p.hasData(query) {
			return true
		}
		if provoke != nil {
			provoke()
		}
		time.Sleep(50 * time.Millisecond)
		return false
	})
}

// alerts waits until each alert is pending or firing. The rule tests cover how long that takes.
func (p *monitor) alerts(provoke func(), names ...string) {
	p.t.Helper()
	for _, name := range names {
		p.await(`ALERTS{alertname="Leasefence`+name+`"}`, provoke)
		p.unseen = slices.DeleteFunc(p.unseen, func(n string) bool { return n == "Leasefence"+name })
	}
}

func TestRealFaultsRaiseEveryAlertAndFillEveryPanel(t *testing.T) {
	t.Parallel()
	m, ctx := newMachine(t), t.Context()
	m.mount("/redis.conf", read(t, "redis.conf"))
	m.mkdir("/etc/leasefence")
	service := image(t, "LEASEFENCE_REDIS=redis://redis:6379", "LEASEFENCE_LIMITS_WAITERS=1")
	redis := m.startRedis(program{args: []string{"redis-server", "/redis.conf"}})
	key := m.keygen(service)
	server, c := m.startService(service), m.client(key)
	once, err := client.New(client.Config{URLs: []string{m.url()}, APIKey: key, RetryFor: -1})
	must(t, err)
	p := startMonitor(m)
	serial := 0
	acquire := func(ttlMs int64) api.Grant {
		serial++
		grant, err := c.Acquire(ctx, api.AcquireRequest{Resource: fmt.Sprint("task/", serial), Holder: "agent-A", TTLMs: ttlMs})
		must(t, err)
		return grant
	}
	work := func() {
		grant := acquire(3_600_000)
		_, err := c.Renew(ctx, api.RenewRequest{LeaseID: grant.LeaseID})
		must(t, err)
		_, err = c.Release(ctx, api.ReleaseRequest{LeaseID: grant.LeaseID})
		must(t, err)
	}

	p.await(`increase(leasefence_releases_total[5m]) > 0`, work)
	// A busy machine may well be slow, or see the store time out.
	p.await(`absent(ALERTS{alertname!~"LeasefenceStore(Slow|Errors)"})`, nil)
	lint := command(nil, promtool(t), "check", "metrics")
	_, exposed := get(m.url() + "/metrics")
	lint.Stdin = strings.NewReader(exposed)
	output(t, lint)

	p.alerts(func() {
		output(t, m.redisCLI(nil, "client", "pause", "400"))
		acquire(100)
	}, "StoreSlow")
	p.alerts(func() { acquire(100) }, "LeasesLapsing")
	p.alerts(func() {
		_, err := c.Check(ctx, api.CheckRequest{Resource: "task/1", Token: 1})
		wantCode(t, err, api.CodeFenced)
	}, "AgentFenced", "FencedRepeatedly")
	p.alerts(func() {
		_, err := m.client("lfk_withdrawn").Whoami(ctx)
		wantCode(t, err, api.CodeUnauthorized)
	}, "KeysRefused")

	wait := api.AcquireRequest{Resources: acquire(3_600_000).Resources, Holder: "agent-B", WaitMs: 600_000}
	go func() { _, _ = once.Acquire(ctx, wait) }()
	p.alerts(nil, "LongLine")
	p.alerts(func() {
		_, _ = once.Acquire(ctx, api.AcquireRequest{Resources: wait.Resources, Holder: "agent-C", WaitMs: 100})
	}, "Overloaded")

	checkDashboard(t, p, work)

	output(t, m.redisCLI(nil, "config", "set", "appendfsync", "everysec"))
	output(t, m.redisCLI(nil, "flushall"))
	p.alerts(func() { acquire(100) }, "DataLost", "StoreNotDurable")
	redis.Kill()
	p.alerts(nil, "StoreDown", "StoreErrors")
	server.Kill()
	p.alerts(nil, "ServerDown", "Down")
	if len(p.unseen) > 0 {
		t.Errorf("no fault is staged for %v", p.unseen)
	}
}

func checkDashboard(t *testing.T, p *monitor, work func()) {
	text := read(t, "grafana/dashboard.json")
	panels := gjson.Get(text, "panels").Array()
	if !gjson.Valid(text) || len(panels) == 0 {
		t.Fatal("the dashboard is not JSON with panels")
	}
	jobs := gjson.Get(text, `templating.list.#(name=="job").query`).String()
	p.await(strings.NewReplacer("label_values(", "", ", job)", `{job="leasefence"}`).Replace(jobs), nil)

	variables := strings.NewReplacer("$job", "leasefence", "$__rate_interval", "5m", "$__range", "1h")
	for _, panel := range panels {
		queries := strs(panel.Get("targets.#.expr"))
		if len(queries) == 0 {
			t.Errorf("the panel %s has no query", panel.Get("title"))
		}
		for _, query := range queries {
			p.await(variables.Replace(query), work)
		}
	}
}
