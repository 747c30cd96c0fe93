package api

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// Token is a fencing token. Within a namespace, each grant's token is higher
// than all before it. Tokens are public; zero means none.
type Token int64

// MaxToken is the highest token, so that JSON and Lua hold every one exactly.
const MaxToken Token = 1<<53 - 1

// ParseToken reads a token from its decimal digits.
func ParseToken(text string) (Token, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 53)
	if err != nil {
		return 0, fmt.Errorf("%.19q is not a token: give a whole number from 0 to %d", text, MaxToken)
	}
	return Token(n), nil
}

// String returns the token's decimal digits.
func (t Token) String() string { return strconv.FormatInt(int64(t), 10) }

// UnmarshalJSON accepts a number or a string of digits.
func (t *Token) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	parsed, err := ParseToken(string(bytes.Trim(data, `"`)))
	if err == nil {
		*t = parsed
	}
	return err
}

// LeaseSecret returns the Secret of the grant with this lease id. The id cannot
// be worked out from it.
func LeaseSecret(leaseID string) string {
	mac := hmac.New(sha256.New, []byte(leaseID))
	mac.Write([]byte("leasefence fence secret v1"))
	return hex.EncodeToString(mac.Sum(nil))
}
