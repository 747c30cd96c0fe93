package httpapi

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/text"
)

var strictJSON = json.JoinOptions(json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true))

var trailingComma = text.Pattern(`^,\s*[\]}]`)

// Only so many bodies larger than any usual one are in memory at a time.
const largeBody, maxLargeBodies = 32 << 10, 16

// decode reads a JSON body, whatever Content-Type it came with.
func (h *handler) decode(c *call, into any) error {
	buf := buffers.Get().(*bytes.Buffer)
	defer recycle(buf)
	body := http.MaxBytesReader(c.w, c.r.Body, int64(h.MaxBodyBytes))
	n, err := buf.ReadFrom(io.LimitReader(body, largeBody))
	if n == largeBody && err == nil {
		select {
		case h.largeBodies <- struct{}{}:
			defer func() { <-h.largeBodies }()
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
		buf.Grow(max(0, int(min(c.r.ContentLength, int64(h.MaxBodyBytes)))))
		_, err = buf.ReadFrom(body)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return api.Invalidf("body", "it is larger than the limit of %d bytes", h.MaxBodyBytes).WithStatus(http.StatusRequestEntityTooLarge)
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return api.Invalidf("body", "it did not arrive within timeouts.read")
	} else if err != nil {
		return api.Invalidf("body", "it could not be read: %v", err)
	}
	return decodeJSON(buf.Bytes(), into, h.MaxResources)
}

func decodeJSON(data []byte, into any, maxItems int) error {
	if len(data) > 0 && data[0] != '{' {
		data = text.Decode(data)
		if start := bytes.TrimSpace(data); len(start) == 0 || start[0] != '{' {
			data = nil
		}
	}
	if len(data) == 0 {
		return api.Invalidf("body", "it must be a JSON object, starting with {")
	}
	if len(data) >= largeBody {
		if err := checkLists(data, maxItems); err != nil {
			return err
		}
	}
	err := json.Unmarshal(data, into, strictJSON)
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return wrongField(semantic)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		switch {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return api.Invalidf(fieldName(syntax.JSONPointer), "it is given twice")
		case errors.Is(err, io.ErrUnexpectedEOF):
			return api.Invalidf("body", "malformed JSON: it ends too soon")
		case trailingComma().Match(data[min(syntax.ByteOffset, int64(len(data))):]):
			return api.Invalidf("body", "malformed JSON at byte %d: remove the comma after the last item", syntax.ByteOffset)
		}
		return api.Invalidf("body", "malformed JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
	}
	if err != nil {
		return api.Invalidf("body", "malformed JSON: %v", err)
	}
	return nil
}

// checkLists refuses a list that is too long before it is decoded, which takes
// many times its size. It leaves malformed JSON to the decoder.
func checkLists(data []byte, maxItems int) error {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(data)); ; {
		if _, err := decoder.ReadToken(); err != nil {
			return nil //nolint:nilerr // the end, or the decoder's to describe
		}
		switch kind, items := decoder.StackIndex(decoder.StackDepth()); {
		case kind != '[':
		case decoder.StackDepth() > 2 && items > api.MaxWorkBytes/2:
			return api.Invalidf(fieldName(decoder.StackPointer().Parent()), "it is longer than the limit of %d bytes", api.MaxWorkBytes)
		case decoder.StackDepth() == 2 && items > int64(maxItems):
			return api.Invalidf(fieldName(decoder.StackPointer().Parent()), "there are more than %d; the limit is %[1]d a lease", maxItems)
		}
	}
}

func wrongField(e *json.SemanticError) error {
	field := fieldName(e.JSONPointer)
	switch {
	case errors.Is(e.Err, json.ErrUnknownName) && strings.EqualFold(field, "namespace"):
		return api.Invalidf(field, "unknown field; the namespace goes in the query, as ?namespace=NAME")
	case errors.Is(e.Err, json.ErrUnknownName) && strings.TrimSpace(field) != field:
		return api.Invalidf(field, "unknown field; its name starts or ends with a space")
	case errors.Is(e.Err, json.ErrUnknownName):
		return api.Invalidf(field, "unknown field; /openapi.yaml lists the fields of each route")
	case e.GoType == reflect.TypeFor[api.Token]():
		return api.Invalidf(field, "%v", e.Err)
	case errors.Is(e.Err, strconv.ErrRange):
		return api.Invalidf(field, "the number is too large")
	case e.GoType == nil:
		return api.Invalidf(field, "%v", e.Err)
	}
	want := map[reflect.Kind]string{
		reflect.String: "a string", reflect.Int64: "a whole number", reflect.Int: "a whole number",
		reflect.Bool: "true or false", reflect.Struct: "an object", reflect.Slice: "an array of strings",
	}
	if e.GoType == reflect.TypeFor[[]api.File]() {
		want[reflect.Slice] = "an array of objects"
	}
	got := map[jsontext.Kind]string{'"': "a string", '0': "a number", 't': "a boolean", 'f': "a boolean", '[': "an array", '{': "an object"}
	if want[e.GoType.Kind()] == want[reflect.Int] && e.JSONKind == '0' {
		return api.Invalidf(field, "it must be a whole number, written without a fraction or exponent")
	}
	return api.Invalidf(field, "it must be %s, not %s", want[e.GoType.Kind()], got[e.JSONKind])
}

// fieldName writes a JSON pointer as `name` or `name[index]`.
func fieldName(pointer jsontext.Pointer) string {
	name := ""
	for token := range pointer.Tokens() {
		if name == "" {
			name = token
		} else {
			name += "[" + token + "]"
		}
	}
	if name == "" {
		return "body"
	}
	return api.Printable(api.Clip(name, 80))
}

// parseQuery refuses an unknown or repeated parameter: a filter that is
// silently ignored gives a wrong answer that looks right.
func parseQuery(raw string, known []string) (url.Values, error) {
	if raw == "" {
		return nil, nil
	}
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, api.Invalidf("query", "%v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch {
		case name != "namespace" && !slices.Contains(known, name):
			return nil, api.Invalidf(api.Printable(api.Clip(name, 80)), "unknown query parameter; this route takes %s",
				strings.Join(append(slices.Clip(known), "namespace"), ", "))
		case name != "type" && len(query[name]) > 1:
			return nil, api.Invalidf(name, "it is given twice")
		}
	}
	return query, nil
}

func (c *call) limit() (int, error) {
	text := c.query.Get("limit")
	if text == "" {
		return 0, nil
	}
	limit, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || limit < 1 {
		return 0, api.Invalidf("limit", "%.40q is not a whole number of 1 or more", text)
	}
	return limit, nil
}
