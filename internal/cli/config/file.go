package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/leasefence/leasefence/internal/text"
)

// readFile checks a file's keys before viper has them, since viper lets one
// spelling of a key silently override another.
func readFile(v *viper.Viper, path string) error {
	path, err := expandHome(path)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	content := text.Reader(bytes.NewReader(data))
	var tree map[string]any
	if strings.EqualFold(filepath.Ext(path), ".toml") {
		err = toml.NewDecoder(content).Decode(&tree)
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := at.Position()
			err = fmt.Errorf("line %d: %w", line, err)
		}
	} else {
		// JSON is YAML too.
		decoder := yaml.NewDecoder(content)
		if err = decoder.Decode(&tree); errors.Is(err, io.EOF) {
			return nil
		} else if rest := any(nil); err == nil && !errors.Is(decoder.Decode(&rest), io.EOF) && rest != nil {
			err = errors.New("it has more than one YAML document")
		}
	}
	if err != nil {
		return text.Explain(err, data)
	}
	if err := checkKeys(tree, "", map[string]bool{}); err != nil {
		return err
	}
	return v.MergeConfigMap(tree)
}

func checkKeys(tree map[string]any, prefix string, seen map[string]bool) error {
	known := Keys()
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		key := prefix + strings.ToLower(name)
		if seen[key] {
			return fmt.Errorf("%s is set twice", key)
		}
		seen[key] = true
		below, isTable := tree[name].(map[string]any)
		section := slices.IndexFunc(known, func(k string) bool { return strings.HasPrefix(k, key+".") })
		switch {
		case len(below) > 0:
			if err := checkKeys(below, key+".", seen); err != nil {
				return err
			}
		case slices.Contains(known, key), section >= 0 && (isTable || tree[name] == nil):
		case section >= 0:
			return fmt.Errorf("%q is a section, with keys such as %s", key, known[section])
		default:
			return fmt.Errorf("unknown key %q%s", key, suggestion(key, known))
		}
	}
	return nil
}
