// Package config reads settings from flags, LEASEFENCE_* variables and a file,
// in that order of strength. It is the only user of viper, and imports api and
// the server's Config.
package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

const envPrefix = "LEASEFENCE_"

// setting ties a config key to the field that holds it. The field's value
// before loading is the default.
type setting struct {
	key   string
	field any
	usage string
}

var hyphens = strings.NewReplacer(".", "-", "_", "-")

func (s setting) flag() string { return hyphens.Replace(s.key) }
func (s setting) env() string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(s.key, ".", "_"))
}

func addFlags(flags *pflag.FlagSet, settings []setting) {
	for _, s := range settings {
		switch field := s.field.(type) {
		case *string:
			flags.String(s.flag(), *field, s.usage)
		case *[]string:
			flags.StringSlice(s.flag(), *field, s.usage)
		case *bool:
			flags.Bool(s.flag(), *field, s.usage)
		case *int:
			flags.Int(s.flag(), *field, s.usage)
		case *time.Duration:
			flags.Duration(s.flag(), *field, s.usage)
		default:
			panic(fmt.Sprintf("config: %s has the unsupported type %T", s.key, field))
		}
	}
}

// set stores a value as viper found it. Viper's own casts turn a bad value into
// zero and a bare number into nanoseconds, so values are parsed here.
func (s setting) set(value any) error {
	if list, ok := s.field.(*[]string); ok {
		return setList(list, value)
	}
	text, err := scalar(value)
	if err != nil {
		return err
	}
	switch field := s.field.(type) {
	case *string:
		if s.isPath() {
			text, err = expandHome(text)
		}
		*field = text
		return err
	case *bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on", "1":
			*field = true
		case "false", "no", "off", "0":
			*field = false
		default:
			return fmt.Errorf("%q is neither true nor false", text)
		}
	case *int:
		if *field, err = strconv.Atoi(text); err != nil || *field < 0 {
			return fmt.Errorf("%q is not a whole number of 0 or more", text)
		}
	case *time.Duration:
		compact := strings.ToLower(strings.ReplaceAll(text, " ", ""))
		if *field, err = time.ParseDuration(compact); err != nil || *field < 0 {
			return fmt.Errorf("%q is not a duration such as 500ms, 30s, 5m or 168h", text)
		}
	}
	return nil
}

func (s setting) isPath() bool {
	return s.key == "data" || strings.HasSuffix(s.key, "_file") || strings.HasSuffix(s.key, "_dir")
}

// expandHome reads a leading ~ as a shell would, since none does so in a file,
// in a harness's variables or after --flag=.
func expandHome(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(filepath.ToSlash(path), "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%q is in the home folder, but %w", path, err)
	}
	return filepath.Join(home, path[1:]), nil
}

func scalar(value any) (string, error) {
	switch value := value.(type) {
	case []any, map[string]any:
		return "", errors.New("it takes a single value")
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	default:
		return strings.TrimSpace(fmt.Sprint(value)), nil
	}
}

func setList(list *[]string, value any) error {
	if text, isText := value.(string); isText {
		value = strings.Split(text, ",")
	}
	items := reflect.ValueOf(value)
	if *list = nil; items.Kind() != reflect.Slice {
		return errors.New("it takes a list")
	}
	for _, item := range items.Seq2() {
		if text, err := scalar(item.Interface()); err != nil {
			return errors.New("it takes a list of single values")
		} else if text != "" {
			*list = append(*list, text)
		}
	}
	return nil
}
