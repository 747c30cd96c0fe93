package api

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Limits on a resource name, after normalisation.
const (
	MaxNameBytes    = 1024
	MaxNameSegments = 64
)

// Resource is a normalised resource name.
type Resource struct {
	// Name is the form to show, with its case kept.
	Name string
	// Key is the case-folded form, by which names compare.
	Key string
}

// ParseResource normalises a name: Unicode NFC, outer spaces trimmed, `\` read
// as `/`, and empty or `.` segments dropped. It refuses `..`, control
// characters and a name that is empty or over the limits.
func ParseResource(raw string) (Resource, error) {
	if len(raw) > 16*MaxNameBytes {
		return Resource{}, fmt.Errorf("the name is %d bytes long; the limit is %d", len(raw), MaxNameBytes)
	}
	if !utf8.ValidString(raw) {
		return Resource{}, errors.New("the name is not valid UTF-8")
	}
	if i := strings.IndexFunc(raw, unicode.IsControl); i >= 0 {
		r, _ := utf8.DecodeRuneInString(raw[i:])
		return Resource{}, fmt.Errorf("the name contains the control character %U", r)
	}
	name := cleanPath(norm.NFC.String(strings.ReplaceAll(raw, `\`, "/")))
	switch segments := strings.Count(name, "/") + 1; {
	case name == "":
		return Resource{}, errors.New("the name is empty")
	case len(name) > MaxNameBytes:
		return Resource{}, fmt.Errorf("the name is %d bytes long; the limit is %d", len(name), MaxNameBytes)
	case segments > MaxNameSegments:
		return Resource{}, fmt.Errorf("the name has %d segments; the limit is %d", segments, MaxNameSegments)
	}
	for segment := range strings.SplitSeq(name, "/") {
		if segment == ".." {
			return Resource{}, fmt.Errorf(`the name %q contains ".."; name it from the project's root`, name)
		}
	}
	return Resource{Name: name, Key: fold(name)}, nil
}

// cleanPath drops outer spaces and empty or "." segments. Dropping a segment
// can expose more outer spaces, so both ends are trimmed until they are firm.
func cleanPath(name string) string {
	kept := make([]string, 0, 8)
	for segment := range strings.SplitSeq(name, "/") {
		if len(kept) == 0 {
			segment = strings.TrimLeftFunc(segment, unicode.IsSpace)
		}
		if segment != "" && segment != "." {
			kept = append(kept, segment)
		}
	}
	for len(kept) > 0 {
		last := len(kept) - 1
		kept[last] = strings.TrimRightFunc(kept[last], unicode.IsSpace)
		if kept[last] != "" && kept[last] != "." {
			break
		}
		kept = kept[:last]
	}
	return strings.Join(kept, "/")
}

func fold(name string) string {
	for i := range len(name) {
		if name[i] >= utf8.RuneSelf {
			// cases.Fold swaps Cherokee's two cases instead of merging them.
			return norm.NFC.String(cases.Fold().String(strings.Map(upperCherokee, norm.NFD.String(name))))
		}
	}
	return strings.ToLower(name)
}

func upperCherokee(r rune) rune {
	if unicode.Is(unicode.Cherokee, r) {
		return unicode.ToUpper(r)
	}
	return r
}

// Covers reports whether r is other or a `/`-ancestor of it.
func (r Resource) Covers(other Resource) bool {
	rest, ok := strings.CutPrefix(other.Key, r.Key)
	return ok && (rest == "" || rest[0] == '/')
}

// Overlaps reports whether either of r and other covers the other.
func (r Resource) Overlaps(other Resource) bool {
	return r.Covers(other) || other.Covers(r)
}

// Ancestors returns the keys of the folders above r, outermost first.
func (r Resource) Ancestors() []string {
	var keys []string
	for i := range len(r.Key) {
		if r.Key[i] == '/' {
			keys = append(keys, r.Key[:i])
		}
	}
	return keys
}

// String returns the name to show.
func (r Resource) String() string { return r.Name }

// ParseHolder normalises a holder's name: Unicode NFC, outer spaces trimmed. Its
// case counts. It may be empty, but must be one line within MaxHolderBytes.
func ParseHolder(raw string) (string, error) {
	name := norm.NFC.String(strings.TrimSpace(raw))
	switch {
	case len(name) > MaxHolderBytes:
		return "", fmt.Errorf("it is %d bytes long; the limit is %d", len(name), MaxHolderBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return "", errors.New("it contains a control character, or is not valid UTF-8")
	}
	return name, nil
}

func isNamespace(name string) bool {
	return strings.IndexAny(name, "._-") != 0 && name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

const maxNamespaceBytes = 64

// ParseNamespace normalises a namespace: trimmed, in lower case, and
// DefaultNamespace if empty.
func ParseNamespace(raw string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(raw))
	if name == "" {
		return DefaultNamespace, nil
	}
	if Redact(raw) != raw {
		return "", errors.New("it contains an API key or a lease id, which must stay secret; a key goes in LEASEFENCE_API_KEY or the Authorization header")
	}
	if len(name) > maxNamespaceBytes || !isNamespace(name) {
		return "", fmt.Errorf("%.80q is not a namespace: use up to %d letters, digits, '.', '_' and '-', starting with a letter or digit", raw, maxNamespaceBytes)
	}
	return name, nil
}
