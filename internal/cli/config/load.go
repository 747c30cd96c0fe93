package config

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/text"
)

const (
	fileFlag = "config"
	fileEnv  = envPrefix + "CONFIG"
)

// notSettings matches the variables with our prefix that set nothing: those
// that `run` exports, the test suite's, and Kubernetes' service links.
var notSettings = text.Pattern(
	`^LEASEFENCE_(CONFIG|TOKEN|SECRET|RESOURCES|RUN_.*|TEST_.*|(.*_)?(PORT(_\d.*)?|SERVICE_(HOST|PORT.*)))$`)

// AddFileFlag adds --config.
func AddFileFlag(flags *pflag.FlagSet) {
	flags.String(fileFlag, "", "read settings from this YAML, TOML or JSON `file`")
}

// Keys lists every config key: the server's and the client's, since one file or
// environment may serve both.
func Keys() (keys []string) {
	for _, s := range append(serverSettings(new(server.Config)), new(Client).settings()...) {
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
			// It fails only for a nil flag.
			_ = v.BindPFlag(s.key, flag)
		}
		if value := v.Get(s.key); value != nil {
			if err := s.set(value); err != nil {
				return api.Invalidf(source, "%v", err)
			}
		}
	}
	return nil
}

func checkEnvironment() error {
	var known []string
	for _, key := range Keys() {
		known = append(known, setting{key: key}.env())
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, envPrefix) && !slices.Contains(known, name) && !notSettings().MatchString(name) {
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
