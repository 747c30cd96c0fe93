package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/files"
)

func readCommand() *cobra.Command {
	return holderCommand(&cobra.Command{
		Use:   "read PATH",
		Short: "Print a file, and remember its hash for write",
		Args:  cobra.ExactArgs(1),
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		if !wantsJSON(cmd) {
			_, err := files.Read(a, args[0], cmd.OutOrStdout())
			return err
		}
		return readAsJSON(cmd.OutOrStdout(), a, args[0])
	})
}

const writeDetails = `

That lease waits up to 30 s behind other such writes and, like any grant, ends another holder's
lapsed one.

The file keeps its mode, and its owner where possible. A link to a file inside the project is
followed. A read-only file, a link that leads out of the project, and anything in .git or
.leasefence are refused.

A process that is stopped during a write keeps the lock, and others give up after 30 s with
UNAVAILABLE. A killed writer may leave a .leasefence-*.tmp file, which a write in that folder
removes after an hour.

To keep parallel processes of one holder apart, pass the hash that each read:

  read=$(leasefence read counter --json)    # path, sha256, size, and content or content_base64
  echo "$read" | jq '.content | tonumber + 1' |
    leasefence write counter --expect "$(echo "$read" | jq -r .sha256)"`

func writeCommand() *cobra.Command {
	var expect string
	cmd := holderCommand(&cobra.Command{
		Use:   "write PATH",
		Short: "Replace a file from stdin, if it is unchanged since it was read",
		Long: "Replace a file with stdin, if it is as this holder last read it and no newer lease has reached it.\n" +
			"A file that does not exist is created. With no lease on the file, one is taken for just this write." + writeDetails,
		Example: "  leasefence read docs/plan.md\n  leasefence write docs/plan.md < new-plan.md",
		Args:    cobra.ExactArgs(1),
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		if cmd.Flags().Changed("expect") && expect == "" {
			return api.Invalidf("expect", "it is empty; give the file's SHA-256, or leave the flag out")
		}
		// Ending in order leaves no draft behind, and no lease.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		written, err := files.Write(ctx, a, args[0], interruptible(ctx, cmd.InOrStdin()), expect)
		if err != nil {
			return err
		}
		return printResult(cmd, written, func(w io.Writer) {
			fmt.Fprintf(w, "Wrote %q: %d bytes, sha256 %s, token %d.\n", written.Path, written.Size, written.SHA256, written.Token)
		})
	})
	cmd.Flags().StringVar(&expect, "expect", "", "the `SHA256` that the file must have now, in place of the one last read")
	return cmd
}

// interruptible makes a read that is blocked end when ctx does.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}
