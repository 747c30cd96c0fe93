package api_test

import (
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
)

func resource(t *testing.T, raw string) api.Resource {
	t.Helper()
	r, err := api.ParseResource(raw)
	if err != nil {
		t.Fatalf("%q: %v", raw, err)
	}
	return r
}

func TestNamesAreNormalisedAndKeepTheirCase(t *testing.T) {
	for raw, want := range map[string]api.Resource{
		"db/migrations":        {Name: "db/migrations", Key: "db/migrations"},
		` .\DB\\Migrations/. `: {Name: "DB/Migrations", Key: "db/migrations"},
		"/ ./ a /":             {Name: "a", Key: "a"},
		"a / b":                {Name: "a / b", Key: "a / b"},
		"Cafe\u0301":           {Name: "Café", Key: "café"},
		"Straße":               {Name: "Straße", Key: "strasse"},
		"\u00a0git:Feat/x":     {Name: "git:Feat/x", Key: "git:feat/x"},
		"a/.../..b":            {Name: "a/.../..b", Key: "a/.../..b"},
	} {
		if got := resource(t, raw); got != want {
			t.Errorf("%q: got %#v, want %#v", raw, got, want)
		}
	}
}

func TestBadNamesAreRefusedWithTheCause(t *testing.T) {
	for raw, want := range map[string]string{
		"":                             "empty",
		" /./ ":                        "empty",
		"a/../b":                       `".."`,
		`a\.. `:                        `".."`,
		"a\nb":                         "U+000A",
		"a\x00":                        "U+0000",
		"a\u009b":                      "U+009B",
		"a\xff":                        "UTF-8",
		strings.Repeat("x", 1025):      "1025 bytes",
		strings.Repeat("x/", 64) + "x": "65 segments",
	} {
		if _, err := api.ParseResource(raw); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want it to mention %s", raw, err, want)
		}
	}
}

func TestOnlyWholeSegmentsOverlap(t *testing.T) {
	for _, c := range []struct {
		a, b             string
		covers, overlaps bool
	}{
		{"db", "DB/", true, true},
		{"db/migrations", "db/migrations/0042.sql", true, true},
		{"db/migrations/0042.sql", "db", false, true},
		{"db/migrations", "db/migrations2", false, false},
		{"db/a", "db/b", false, false},
		{"ΣΊΣΥΦΟΣ", "σίσυφος/x", true, true},
		{"Ꭰ", "ꭰ", true, true},
	} {
		a, b := resource(t, c.a), resource(t, c.b)
		if a.Covers(b) != c.covers || a.Overlaps(b) != c.overlaps || b.Overlaps(a) != c.overlaps {
			t.Errorf("%q and %q: covers %t, overlaps %t", c.a, c.b, a.Covers(b), a.Overlaps(b))
		}
	}
}

func TestNamespacesAreSimpleWords(t *testing.T) {
	for raw, want := range map[string]string{"": "default", " Team-A.1 ": "team-a.1", "a}b": "", "-a": "", "a b": "", strings.Repeat("a", 65): ""} {
		if got, err := api.ParseNamespace(raw); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", raw, got, err)
		}
	}
}

// A name that a reply shows must mean the same resource when it is sent back,
// and the stores rely on keys having the name's segments and no control bytes.
func FuzzParseResource(f *testing.F) {
	for _, seed := range []string{"db/migrations", ` .\A\\b/. `, "Cafe\u0301/İ/ǅ/ẞ", "a/..", "\u0345\u0301/ᾈ", " \u0301/x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		r, err := api.ParseResource(raw)
		if err != nil {
			return
		}
		if again := resource(t, r.Name); again != r {
			t.Fatalf("%+q is %+q, and then %+q", raw, r, again)
		}
		if folded, err := api.ParseResource(r.Key); err == nil && folded.Key != r.Key {
			t.Fatalf("the key %+q folds again, to %+q", r.Key, folded.Key)
		}
		if strings.Count(r.Key, "/") != strings.Count(r.Name, "/") || strings.ContainsAny(r.Key, "\x00\x01\\") {
			t.Fatalf("%+q has the key %+q", r.Name, r.Key)
		}
		if child, err := api.ParseResource(r.Name + "/x"); err == nil && (!r.Covers(child) || child.Covers(r)) {
			t.Fatalf("%+q does not lie above %+q", r.Key, child.Key)
		}
	})
}
