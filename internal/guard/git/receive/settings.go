// Package receive enforces fences on a self-hosted remote: it installs git's
// receive hooks and is what they run. It never calls the service, and imports
// api, guard, fenceref and gitcmd.
package receive

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

const formatVersion = 1

// Our files, from the repository's git folder.
const (
	ownDir       = "leasefence/server"
	hooksDir     = ownDir + "/hooks"
	settingsFile = ownDir + "/settings.json"
	// These two lie in the git folder itself, which every pusher can write to.
	overrideLog  = "leasefence-overrides.log"
	ticketPrefix = "leasefence-ticket-"
)

// settings is what an install leaves for the hooks and for Uninstall.
type settings struct {
	Version  int      `json:"version"`
	Branches []string `json:"branches"`
	// AdminDigest is the SHA-256 of the admin key.
	AdminDigest string `json:"admin_digest"`
	// OwnHooks is where the repository's own hooks are, if not in hooks/.
	OwnHooks string `json:"own_hooks,omitzero"`
	// Replaced has the git settings that the install changed, with the values
	// that they had. One that was unset is null.
	Replaced map[string]*string `json:"replaced"`
}

func loadSettings(gitDir string) (settings, error) {
	var s settings
	err := readVersioned(filepath.Join(gitDir, settingsFile), &s)
	return s, err
}

// readVersioned decodes one of our JSON files, unless a newer release wrote it.
func readVersioned(file string, into any) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var stamp struct {
		Version int `json:"version"`
	}
	if err = json.Unmarshal(data, &stamp); err == nil && stamp.Version != formatVersion {
		return fmt.Errorf("%s has format %d, and this leasefence reads format %d: upgrade it", file, stamp.Version, formatVersion)
	}
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", file, err)
	}
	return nil
}

// parsePattern folds a branch pattern as resource names are folded, so that a
// change of case is no way around the hooks.
func parsePattern(raw string) (string, error) {
	pattern, err := api.ParseResource(raw)
	if err != nil {
		return "", api.Invalidf("--branch", "%v", err)
	}
	key := strings.TrimPrefix(strings.TrimPrefix(pattern.Key, fenceref.ResourcePrefix), fenceref.Heads)
	if _, err := path.Match(key, ""); err != nil || key == "" || strings.ContainsAny(key, " ~:") {
		return "", api.Invalidf("--branch", "%q can match no branch: give one name, or one pattern such as 'feat/*', to each --branch", raw)
	}
	return key, nil
}

// Guards reports whether one of the hooks' patterns matches a branch or a folder above it.
func Guards(patterns []string, branch string) bool {
	name := strings.ToLower(branch)
	if resource, ok := fenceref.ResourceOf(fenceref.Heads + strings.ToValidUTF8(branch, "_")); ok {
		name = strings.TrimPrefix(resource.Key, fenceref.ResourcePrefix)
	}
	for ; name != "." && name != "/"; name = path.Dir(name) {
		matches := func(pattern string) bool { matched, _ := path.Match(pattern, name); return matched }
		if slices.ContainsFunc(patterns, matches) {
			return true
		}
	}
	return false
}
