package httpapi

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/leasefence/leasefence/api"
)

var (
	buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

	lenientJSON = jsontext.AllowInvalidUTF8(true)

	// Header values that every reply shares, to spare their allocation.
	typeJSON    = []string{"application/json"}
	typeProblem = []string{"application/problem+json"}
	noStore     = []string{"no-store"}
	noSniff     = []string{"nosniff"}
)

func recycle(buf *bytes.Buffer) {
	const keepUpTo = 64 << 10
	if buf.Cap() <= keepUpTo {
		buf.Reset()
		buffers.Put(buf)
	}
}

// reply writes the error if there is one, and otherwise the value unless it is nil.
func (h *handler) reply(w http.ResponseWriter, value any, err error) {
	problem, isProblem := errors.AsType[*api.Error](err)
	switch {
	case isProblem:
		h.refuse(w, problem)
	case errors.Is(err, context.Canceled):
		// The caller has gone, or has only closed its sending half. It must not
		// take an empty 200 for a grant.
		write(w, http.StatusServiceUnavailable, typeProblem, api.Errorf(api.CodeUnavailable, "the connection was closed before the reply"))
	case err != nil:
		h.refuse(w, api.Errorf(api.CodeUnavailable, "%v", err))
	case value != nil:
		write(w, http.StatusOK, typeJSON, value)
	}
}

func (h *handler) refuse(w http.ResponseWriter, problem *api.Error) {
	h.metrics.Refusals.WithLabelValues(string(problem.Code)).Inc()
	// A lease id or key that was put in the wrong field is not echoed.
	problem.Detail, problem.Field = api.Redact(problem.Detail), api.Redact(problem.Field)
	if problem.Retryable {
		seconds := max(1, (problem.RetryAfter+time.Second-1)/time.Second)
		w.Header().Set("Retry-After", strconv.Itoa(int(seconds)))
	}
	if problem.Code == api.CodeUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="leasefence"`)
	}
	write(w, problem.Status, typeProblem, problem)
}

func write(w http.ResponseWriter, status int, contentType []string, value any) {
	buf := buffers.Get().(*bytes.Buffer)
	defer recycle(buf)
	appendJSON(buf, value)
	header := w.Header()
	header["Content-Type"], header["Cache-Control"], header["X-Content-Type-Options"] = contentType, noStore, noSniff
	w.WriteHeader(status)
	_, _ = w.Write(buf.Bytes())
}

// appendJSON adds a wire value as one line.
func appendJSON(buf *bytes.Buffer, value any) {
	if err := json.MarshalWrite(buf, value, lenientJSON); err != nil {
		panic(err)
	}
	buf.WriteByte('\n')
}

// allowWrite gives the client WriteTimeout, from now, to take what comes next.
func (h *handler) allowWrite(c *call) {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(h.WriteTimeout))
}

// takeLong lifts the server's write deadline, which runs from the start of the
// request, until its result is called.
func (h *handler) takeLong(c *call) (done func()) {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Time{})
	return func() { h.allowWrite(c) }
}
