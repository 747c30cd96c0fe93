package api

import (
	"fmt"
	"net/http"
	"time"
)

// Code is the machine-readable kind of an Error.
type Code string

// The error codes.
const (
	CodeFenced       Code = "FENCED"
	CodeHeld         Code = "HELD"
	CodeLapsed       Code = "LAPSED"
	CodeInvalid      Code = "INVALID"
	CodeUnauthorized Code = "UNAUTHORIZED"
	CodeForbidden    Code = "FORBIDDEN"
	CodeOverloaded   Code = "OVERLOADED"
	CodeUnavailable  Code = "UNAVAILABLE"
)

// Targets for errors.Is. Each matches every Error with its code.
var (
	ErrFenced       error = &Error{Code: CodeFenced}
	ErrHeld         error = &Error{Code: CodeHeld}
	ErrLapsed       error = &Error{Code: CodeLapsed}
	ErrInvalid      error = &Error{Code: CodeInvalid}
	ErrUnauthorized error = &Error{Code: CodeUnauthorized}
	ErrForbidden    error = &Error{Code: CodeForbidden}
	ErrOverloaded   error = &Error{Code: CodeOverloaded}
	ErrUnavailable  error = &Error{Code: CodeUnavailable}
)

// Error is a refusal, sent as application/problem+json (RFC 9457).
type Error struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Code   Code   `json:"code"`
	Detail string `json:"detail"`
	// Retryable is true if the same request may succeed later.
	Retryable bool `json:"retryable"`

	// Field names the input that an INVALID is about.
	Field string `json:"field,omitzero"`

	// Refusal and Message are set on FENCED. Message is written for a model.
	Refusal
	Message string `json:"message,omitzero"`

	// Changes are what others did, with a FENCED for changed.
	Changes []Change `json:"changes,omitzero"`

	// HeldBy and Waiters are what stands before a request that got HELD.
	HeldBy  []Lease  `json:"held_by,omitzero"`
	Waiters []Waiter `json:"waiters,omitzero"`

	// AsOf is set on a refusal that is about a lease.
	AsOf time.Time `json:"as_of,omitzero"`
	// RetryAfter travels as the Retry-After header.
	RetryAfter time.Duration `json:"-"`
}

// HeldAdvice ends the Detail of a HELD for which an acquire can wait.
const HeldAdvice = "; do other work, or wait for it by sending the acquire with wait_ms"

// Errorf returns an Error with the usual status of its code. For FENCED, use
// Fenced.
func Errorf(code Code, format string, args ...any) *Error {
	e := &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
	status := http.StatusBadRequest
	switch code {
	case CodeFenced:
		status = http.StatusPreconditionFailed
	case CodeHeld:
		status, e.Retryable = http.StatusConflict, true
	case CodeLapsed:
		status = http.StatusConflict
	case CodeUnauthorized:
		status = http.StatusUnauthorized
	case CodeForbidden:
		status = http.StatusForbidden
	case CodeOverloaded:
		status, e.Retryable = http.StatusTooManyRequests, true
	case CodeUnavailable:
		status, e.Retryable = http.StatusServiceUnavailable, true
	case CodeInvalid:
	}
	return e.WithStatus(status)
}

// Invalidf returns an INVALID error about one field.
func Invalidf(field, format string, args ...any) *Error {
	e := Errorf(CodeInvalid, "%s: %s", field, fmt.Sprintf(format, args...))
	e.Field = field
	return e
}

// WithStatus sets the HTTP status and its title, and returns e.
func (e *Error) WithStatus(status int) *Error {
	e.Status, e.Title = status, http.StatusText(status)
	return e
}

// Error returns the full message of a FENCED, and otherwise code and detail.
func (e *Error) Error() string {
	switch {
	case e.Message != "":
		return e.Message
	case e.Detail == "":
		return string(e.Code)
	}
	return string(e.Code) + ": " + e.Detail
}

// Is reports whether target is an Error with the same code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code
}
