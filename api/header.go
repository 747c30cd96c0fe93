package api

import (
	"net/http"
	"strings"
)

// The headers by which a request to a write path shows its lease.
const (
	TokenHeader  = "Leasefence-Token"
	SecretHeader = "Leasefence-Secret"
)

// CheckFromHeader returns the check of a request to write to resource. It is
// INVALID unless the request has exactly one token and one secret.
func CheckFromHeader(resource string, header http.Header) (CheckRequest, error) {
	for _, name := range []string{TokenHeader, SecretHeader} {
		switch values := header.Values(name); {
		case len(values) > 1:
			return CheckRequest{}, Invalidf(name, "the header is given twice")
		case len(values) == 0 || strings.TrimSpace(values[0]) == "":
			return CheckRequest{}, Invalidf(name, "the header is required. Under `leasefence run`, send $LEASEFENCE_TOKEN as %s and $LEASEFENCE_SECRET as %s",
				TokenHeader, SecretHeader)
		}
	}
	token, err := ParseToken(header.Get(TokenHeader))
	if err != nil {
		// The value is not shown, since it may be the secret.
		return CheckRequest{}, Invalidf(TokenHeader, "the header is not a whole number from 0 to %d", MaxToken)
	}
	return CheckRequest{Resource: resource, Token: token, Secret: header.Get(SecretHeader)}, nil
}
