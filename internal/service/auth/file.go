package auth

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"
	"go.yaml.in/yaml/v3"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/text"
)

// format is the version of the keys file.
const format = 1

// version is a number that may be in quotes.
type version int

func (v *version) UnmarshalYAML(node *yaml.Node) error {
	unquoted := *node
	unquoted.Tag, unquoted.Style = "", 0
	return unquoted.Decode((*int)(v))
}

type file struct {
	Version version `yaml:"version"`
	Keys    []*Key  `yaml:"keys"`
}

func parse(data []byte) ([]*Key, error) {
	var stamp struct{ Version version }
	if err := yaml.Unmarshal(data, &stamp); err == nil && stamp.Version > format {
		return nil, fmt.Errorf("it has version %d and this release reads up to %d; upgrade Leasefence", stamp.Version, format)
	}
	var f file
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&f); err != nil && !errors.Is(err, io.EOF) {
		return nil, text.Explain(err, data)
	}
	if f.Version != format {
		return nil, fmt.Errorf("it must say `version: %d`; make it with `leasefence keygen`", format)
	}
	for i, key := range f.Keys {
		if key == nil {
			return nil, fmt.Errorf("key number %d is empty", i+1)
		}
		if err := key.normalise(); err != nil {
			return nil, fmt.Errorf("key number %d: %w", i+1, err)
		}
		if slices.ContainsFunc(f.Keys[:i], func(k *Key) bool { return k.Name == key.Name || bytes.Equal(k.digest, key.digest) }) {
			return nil, fmt.Errorf("key number %d (%s) has the name or the hash of an earlier one", i+1, key.Name)
		}
	}
	return f.Keys, nil
}

// Add makes a key, adds it to the file at path, and returns its secret. It
// creates the file if need be, and keeps the comments of one that exists.
func Add(path string, key *Key) (secret string, err error) {
	secret = key.mint()
	if err := key.normalise(); err != nil {
		return "", api.Errorf(api.CodeInvalid, "%v", err)
	}
	// The file is replaced by a rename, which must not land on a link to it.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); errors.Is(err, fs.ErrNotExist) {
		return "", api.Errorf(api.CodeInvalid, "keys file %s: its folder does not exist", path)
	} else if err != nil {
		return "", fmt.Errorf("keys file %s: %w", path, err)
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()

	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(data)) == 0 {
		data = fmt.Appendf(nil, "# Leasefence API keys. Remove an entry to withdraw its key.\nversion: %d\n", format)
	} else if err != nil {
		return "", err
	}
	keys, err := parse(data)
	if err != nil {
		return "", api.Errorf(api.CodeInvalid, "keys file %s: %v", path, err)
	}
	if slices.ContainsFunc(keys, func(k *Key) bool { return k.Name == key.Name }) {
		return "", api.Errorf(api.CodeInvalid, "keys file %s already has a key named %q; remove it, or choose another name", path, key.Name)
	}
	if data, err = withKey(data, key); err != nil {
		return "", err
	}
	defer keepOwner(path)()
	return secret, maybe.WriteFile(path, data, 0o600)
}

// withKey appends a key to a file that parse has accepted.
func withKey(data []byte, key *Key) ([]byte, error) {
	var document, entry yaml.Node
	if err := errors.Join(yaml.Unmarshal(data, &document), entry.Encode(key)); err != nil {
		return nil, err
	}
	root := document.Content[0]
	at := slices.IndexFunc(root.Content, func(n *yaml.Node) bool { return n.Value == "keys" })
	if at < 0 {
		at = len(root.Content)
		root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "keys"}, &yaml.Node{})
	}
	list := root.Content[at+1]
	list.Kind, list.Tag, list.Value, list.Style, list.Content = yaml.SequenceNode, "", "", 0, append(list.Content, &entry)

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&document), encoder.Close())
	return out.Bytes(), err
}
