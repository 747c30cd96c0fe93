package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/cli/version"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		RunE: func(cmd *cobra.Command, _ []string) error {
			build := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{version.String(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return printResult(cmd, build, func(w io.Writer) {
				fmt.Fprintf(w, "leasefence %s (%s, %s)\n", build.Version, build.Go, build.Platform)
			})
		},
	}
}
