package cli

import (
	"bytes"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/harness/prompt"
	"github.com/leasefence/leasefence/internal/harness/scrub"
	"github.com/leasefence/leasefence/internal/text"
)

const maxSummaryBytes = 4 << 20

const scrubDetails = `Read a summary of up to 4 MiB on stdin, remove its claims to hold a lease, and append the holder's
real status. It is safe to repeat, and renews no lease. If the service is down, the status says
UNKNOWN.`

func scrubCommand() *cobra.Command {
	return holderCommand(&cobra.Command{
		Use:   "scrub",
		Short: "Remove claims to hold a lease from the summary on stdin, and append the live status",
		Long:  scrubDetails,
	}, func(cmd *cobra.Command, a *agent.Agent, _ []string) error {
		summary, err := io.ReadAll(io.LimitReader(text.Reader(cmd.InOrStdin()), maxSummaryBytes+1))
		switch {
		case err != nil:
			return fmt.Errorf("reading the summary: %w", err)
		case len(summary) > maxSummaryBytes:
			return api.Invalidf("stdin", "the summary is longer than %d bytes", maxSummaryBytes)
		case !utf8.Valid(summary) || bytes.IndexByte(summary, 0) >= 0:
			return api.Invalidf("stdin", "the summary is not UTF-8 text")
		}
		scrubbed, status := scrub.Claims(string(summary), a.Holder, a.Project.Listed()...), prompt.Status(cmd.Context(), a)
		result := struct {
			Text    string   `json:"text"`
			Removed []string `json:"removed"`
			Status  string   `json:"status"`
		}{scrubbed.WithStatus(status), append([]string{}, scrubbed.Removed...), status}
		return printResult(cmd, result, func(w io.Writer) { fmt.Fprint(w, result.Text) })
	})
}
