package gitcmd

import (
	"net/url"
	"strings"

	"github.com/leasefence/leasefence/internal/text"
)

const hidden = "***"

var (
	// The match runs to the last @, since a password may hold a bare / or @.
	userInfo = text.Pattern(`://\S*@`)
	query    = text.Pattern(`(://[^\s?]*\?)[^\s']+`)
)

// Redact hides the user, password and query of every URL in text. It also
// hides the credentials of the given URLs wherever else they stand, as when a
// host repeats a token in its refusal.
func Redact(text string, urls ...string) string {
	for _, address := range urls {
		for _, secret := range secretsOf(address) {
			text = strings.ReplaceAll(text, secret, hidden)
		}
	}
	return query().ReplaceAllString(userInfo().ReplaceAllString(text, "://"+hidden+"@"), "${1}"+hidden)
}

func secretsOf(address string) []string {
	_, rest, hasScheme := strings.Cut(address, "://")
	if !hasScheme {
		rest = address
	}
	at := strings.LastIndex(rest, "@")
	if at < 0 {
		return nil
	}
	user, password, _ := strings.Cut(rest[:at], ":")
	candidates := []string{password}
	if strings.HasPrefix(address, "http") {
		// Hosts take an access token in the user's place.
		candidates = append(candidates, user)
	}
	// Hiding a word as short as "git" everywhere would garble the message.
	const shortest = 6
	var secrets []string
	for _, secret := range candidates {
		if len(secret) < shortest {
			continue
		}
		secrets = append(secrets, secret)
		if decoded, err := url.PathUnescape(secret); err == nil && decoded != secret {
			secrets = append(secrets, decoded)
		}
	}
	return secrets
}
