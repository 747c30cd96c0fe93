package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/agent/project/detect"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/holder"
)

func initCommand() *cobra.Command {
	return holderCommand(&cobra.Command{
		Use:   "init [RESOURCE...]",
		Short: "Write the project file, " + project.FileName,
		Long: "Write a project file at the project's root that protects the resources, the default branch\n" +
			"and every folder of migrations, in a namespace named after the repository.\nOne that exists is checked and left as it is.",
		Args: cobra.ArbitraryArgs,
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		p := a.Project
		result := struct {
			Path      string               `json:"path"`
			Created   bool                 `json:"created"`
			Resources []string             `json:"resources"`
			Databases []project.Migrations `json:"databases,omitzero"`
		}{Path: p.FilePath, Created: !p.HasFile}
		if p.HasFile && len(args) > 0 {
			return api.Errorf(api.CodeInvalid, "%s exists already; add the resources to its list", result.Path)
		}
		if !p.HasFile {
			result.Databases = detect.Databases(cmd.Context(), p.Root)
			if err := createProject(cmd, p, result.Databases, args); err != nil {
				return err
			}
		}
		result.Resources = p.Listed()
		return printResult(cmd, result, func(w io.Writer) {
			if result.Created {
				fmt.Fprintf(w, "Wrote %s. Commit it.\n", api.Printable(result.Path))
			} else {
				fmt.Fprintf(w, "%s exists already, and is valid.\n", api.Printable(result.Path))
				for _, warning := range detect.UnlistedFolders(cmd.Context(), p) {
					fmt.Fprintln(w, warning)
				}
			}
			if len(p.Resources) == 0 {
				fmt.Fprintln(w, "It protects nothing yet: list what your agents share under resources.")
				return
			}
			fmt.Fprintf(w, "It protects %s.\n", holder.Quote(result.Resources))
			printDatabases(w, result.Databases)
		})
	})
}

func createProject(cmd *cobra.Command, p *project.Project, folders []project.Migrations, names []string) error {
	ctx := cmd.Context()
	settings, err := config.LoadClient(cmd.Flags())
	if err != nil {
		return err
	}
	namespace := settings.Namespace
	if namespace == "" {
		namespace = detect.Namespace(ctx, p.Root, p.Remote)
	}
	if branch := detect.DefaultBranch(ctx, p.Root, p.Remote); branch != "" {
		names = append(names, "git:"+branch)
	}
	return p.Create(namespace, folders, names)
}

// printDatabases says where each variable comes from, once for all the folders that share it.
func printDatabases(w io.Writer, folders []project.Migrations) {
	said := map[project.Migrations]bool{}
	for _, m := range folders {
		folder := m.Folder
		if m.Folder = ""; said[m] {
			continue
		}
		if said[m] = true; m.NamedIn != "" {
			fmt.Fprintf(w, "The database of %q is in %s, as %q says.\n", folder, m.URLEnv, m.NamedIn)
		} else {
			fmt.Fprintf(w, "No file names a variable with the URL of the database of %q, so url_env is a guess: %s. %s\n", folder, m.URLEnv, m.Advice)
		}
	}
	if len(folders) > 0 {
		fmt.Fprintf(w, "With %s set, or in .env, migrate with: leasefence run %s -- COMMAND\n", folders[0].URLEnv, api.Printable(api.ShellQuote(folders[0].Folder)))
	}
}
