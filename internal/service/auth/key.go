// Package auth owns API keys: their file, their making, and who a presented one
// is. Only a key's SHA-256 is stored; a key has 130 random bits, so a slow hash
// would add nothing. It imports only api and internal/text from this module.
package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/leasefence/leasefence/api"
)

// Key is one entry of the keys file.
type Key struct {
	Name   string   `yaml:"name"`
	SHA256 string   `yaml:"sha256"`
	Role   api.Role `yaml:"role"`
	// Namespaces and Prefixes limit the key, unless they are empty.
	Namespaces []string `yaml:"namespaces,omitempty,flow"`
	Prefixes   []string `yaml:"prefixes,omitempty,flow"`

	digest   []byte
	prefixes []api.Resource
}

var roles = []api.Role{api.RoleReader, api.RoleAgent, api.RoleAdmin}

func validName(name string) bool {
	const maxBytes = 64
	return name != "" && len(name) <= maxBytes && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune("._@-", r)
	})
}

// Can reports whether the key has a role, or one above it.
func (k *Key) Can(role api.Role) bool {
	return slices.Index(roles, k.Role) >= slices.Index(roles, role)
}

// In reports whether the key may be used in a namespace.
func (k *Key) In(namespace string) bool {
	return len(k.Namespaces) == 0 || slices.Contains(k.Namespaces, namespace)
}

// Resources returns the key's prefixes, parsed.
func (k *Key) Resources() []api.Resource { return k.prefixes }

// Identity describes the key to its user.
func (k *Key) Identity() api.Identity {
	return api.Identity{
		Key: k.Name, Role: k.Role, Namespaces: append([]string{}, k.Namespaces...), Prefixes: append([]string{}, k.Prefixes...),
	}
}

// mint gives the key a new secret, and returns it.
func (k *Key) mint() string {
	secret := "lfk_" + rand.Text()
	sum := sha256.Sum256([]byte(secret))
	k.SHA256 = hex.EncodeToString(sum[:])
	return secret
}

// normalise checks an entry and puts it into the form in which it is compared.
func (k *Key) normalise() (err error) {
	if k.Name = strings.TrimSpace(k.Name); !validName(k.Name) {
		return errors.New("name: use up to 64 letters, digits, '.', '_', '@' and '-'")
	}
	if k.Role = api.Role(strings.ToLower(strings.TrimSpace(string(k.Role)))); !slices.Contains(roles, k.Role) {
		return fmt.Errorf("role: %q is not one of %q", k.Role, roles)
	}
	if k.digest, err = hex.DecodeString(strings.TrimSpace(k.SHA256)); err != nil || len(k.digest) != sha256.Size {
		return errors.New("sha256: it is not 64 hex digits; make keys with `leasefence keygen`")
	}
	for i, raw := range k.Namespaces {
		if strings.TrimSpace(raw) == "" {
			return errors.New("namespaces: one is empty")
		}
		if k.Namespaces[i], err = api.ParseNamespace(raw); err != nil {
			return fmt.Errorf("namespaces: %w", err)
		}
	}
	k.prefixes = make([]api.Resource, len(k.Prefixes))
	for i, raw := range k.Prefixes {
		if k.prefixes[i], err = api.ParseResource(raw); err != nil {
			return fmt.Errorf("prefixes: %w", err)
		}
		k.Prefixes[i] = k.prefixes[i].Name
	}
	return nil
}
