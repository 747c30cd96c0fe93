package config

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/leasefence/leasefence/api"
)

const (
	fileFlag = "config"
	fileEnv  = envPrefix + "CONFIG"
)

// notSettings matches the variables with our prefix that set nothing: those
// that `run` exports, the test suite's, and Kubernetes' service links.
var notSettings = regexp.MustCompile(
	`^LEASEFENCE_(CONFIG|TOKEN|SECRET|RESOURCES|RUN_.*|TEST_.*|(.*_)?(PORT(_\d.*)?|SERVICE_(HOST|PORT.*)))$`)

// AddFileFlag adds --config.
func AddFileFlag(flags *pflag.FlagSet) {
	flags.String(fileFlag, "", "read settings from this YAML, TOML or JSON `file`")
}

// everySetting lists the server's and the client's, since one file or
// environment may serve both.
func everySetting() []setting {
	return append(new(Server).settings(), new(Client).settings()...)
}

// Keys lists every config key.
func Keys() []string {
	var keys []string
	for _, s := range everySetting() {
		keys = append(keys, s.key)
	}
	return keys
}

// load fills the settings' fields. Every error is INVALID and names its cause.
func load(flags *pflag.FlagSet, settings []setting) error {
	if err := checkEnvironment(); err != nil {
		return err
	}
	v := viper.New()
	file := os.Getenv(fileEnv)
	if flag := flags.Lookup(fileFlag); flag != nil && flag.Changed {
		file = flag.Value.String()
	}
	if file != "" {
		if err := readFile(v, file); err != nil {
			return api.Errorf(api.CodeInvalid, "config file %s: %v", file, err)
		}
	}
	for _, s := range settings {
		source := s.key + " in " + file
		if os.Getenv(s.env()) != "" {
			source = s.env()
		}
		v.MustBindEnv(s.key, s.env())
		if flag := flags.Lookup(s.flag()); flag != nil && flag.Changed {
			source = "--" + s.flag()
			if err := v.BindPFlag(s.key, flag); err != nil {
				return api.Invalidf(source, "%v", err)
			}
		}
		if value := v.Get(s.key); value != nil {
			if err := s.set(value); err != nil {
				return api.Invalidf(source, "%v", err)
			}
		}
	}
	return nil
}

func readFile(v *viper.Viper, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	if format != "toml" && format != "json" {
		format = "yaml"
	}
	v.SetConfigType(format)
	if err := v.ReadConfig(DecodeText(file)); err != nil {
		return err
	}
	known := Keys()
	for _, key := range slices.Sorted(slices.Values(v.AllKeys())) {
		section := slices.IndexFunc(known, func(k string) bool { return strings.HasPrefix(k, key+".") })
		switch {
		case slices.Contains(known, key), section >= 0 && v.Get(key) == nil:
		case section >= 0:
			return fmt.Errorf("%q is a section, with keys such as %s", key, known[section])
		default:
			return fmt.Errorf("unknown key %q%s", key, suggestion(key, known))
		}
	}
	return nil
}

// DecodeText reads UTF-8, or whichever Unicode form a byte-order mark names.
func DecodeText(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

func checkEnvironment() error {
	var known []string
	for _, s := range everySetting() {
		known = append(known, s.env())
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, envPrefix) && !slices.Contains(known, name) && !notSettings.MatchString(name) {
			return api.Errorf(api.CodeInvalid, "unknown variable %s%s", name, suggestion(name, known))
		}
	}
	return nil
}

func suggestion(name string, known []string) string {
	const nearEnough = 3
	distance := func(k string) int { return levenshtein.ComputeDistance(name, k) }
	nearest := slices.MinFunc(known, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	if distance(nearest) > nearEnough {
		return ""
	}
	return "; did you mean " + nearest + "?"
}
