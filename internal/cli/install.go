package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/agent/project/detect"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/cli/doctor"
	"github.com/leasefence/leasefence/internal/cli/local"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
	"github.com/leasefence/leasefence/internal/harness/install"
	"github.com/leasefence/leasefence/internal/holder"
)

// setUp is what a bare install did.
type setUp struct {
	// Created is true if it wrote the project file.
	Created   bool         `json:"created"`
	Resources []string     `json:"resources"`
	Fenced    bool         `json:"fenced"`
	Harnesses []string     `json:"harnesses"`
	Changes   install.Plan `json:"changes"`
	// Commit names the files that git does not have yet as they are now.
	Commit []string      `json:"commit"`
	Doctor doctor.Report `json:"doctor"`

	changed   bool
	remote    string
	linked    []string
	found     []install.Harness
	databases []project.Migrations
}

const installDetails = `

It exits 1 if a check fails, other than a folder that a harness has yet to trust.`

func installCommand() *cobra.Command {
	var dryRun bool
	cmd := clientCommand(&cobra.Command{
		Use:   "install",
		Short: "Set up this clone and all its work trees, or only the part that you name",
		Long: "Set up this clone and all its work trees. It writes the project file if there is none, fences\n" +
			"`git push`, connects each harness that you or the project use, and checks the result as\n" +
			"`doctor` does. It is safe to repeat." + installDetails,
		Args: noUnknownCommand,
	}, func(cmd *cobra.Command, opts agent.Options, _ []string) error {
		if dryRun {
			return previewInstall(cmd)
		}
		result, err := installAll(cmd, opts)
		if err != nil {
			return err
		}
		if err := printResult(cmd, result, result.print); err != nil || !result.failed() {
			return err
		}
		return exitStatus(exitFailure)
	})
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the changes, and make none")
	cmd.AddCommand(installGitCommand(), installGitServerCommand(), installPostgresCommand(),
		serviceCommand(true, "Keep a local service running, with a user-level systemd or launchd unit",
			"The unit keeps the server settings of this shell: its LEASEFENCE_* variables, and --config."))
	for _, h := range install.Harnesses() {
		cmd.AddCommand(harnessCommand(h, "Set this clone up for "+h.Title, h.Install, finishInstall))
	}
	return cmd
}

func previewInstall(cmd *cobra.Command) error {
	p, err := project.Find("")
	if err != nil {
		return err
	}
	result := harnessResult{DryRun: true}
	if result.Changes, err = install.Install(p, install.Found(p)...); err != nil {
		return err
	}
	if !p.HasFile {
		result.Next = append(result.Next, "would create "+project.FileName)
	}
	if fenced, err := git.Of(p).Installed(cmd.Context()); err == nil && !fenced {
		result.Next = append(result.Next, "would fence `git push`")
	}
	return printResult(cmd, result, result.print)
}

func installAll(cmd *cobra.Command, opts agent.Options) (*setUp, error) {
	p, err := project.Find("")
	if err != nil {
		return nil, err
	}
	if !p.Marked {
		return nil, api.Errorf(api.CodeInvalid, "%s is in no git repository and has no %s: run this in your project", p.Root, project.FileName)
	}
	r := &setUp{Created: !p.HasFile, found: install.Found(p), Harnesses: []string{}}
	// A bad file of settings is found before anything is written.
	if r.Changes, err = install.Install(p, r.found...); err != nil {
		return nil, err
	}
	if r.Created {
		r.databases = detect.Databases(cmd.Context(), p.Root)
		if err := createProject(cmd, p, r.databases, nil); err != nil {
			return nil, err
		}
		if r.Changes, err = install.Install(p, r.found...); err != nil {
			return nil, err
		}
	}
	if err := r.Changes.Apply(); err != nil {
		return nil, err
	}
	r.linked = reachable(cmd)
	rerouted, err := installGit(cmd, p)
	if r.Fenced = err == nil; err != nil && !errors.Is(err, git.ErrNoRemote) {
		return nil, fmt.Errorf("the rest is set up, but `git push` is not fenced: %w", err)
	}
	r.remote, r.changed = p.Remote, r.Created || rerouted || len(r.Changes) > 0
	r.Resources = p.Listed()
	for _, h := range r.found {
		r.Harnesses = append(r.Harnesses, h.Name)
	}
	if r.Commit = toCommit(cmd, p, r.Changes); r.Created {
		r.Commit = append([]string{project.FileName}, r.Commit...)
	}
	r.Doctor = doctor.Examine(cmd.Context(), opts)
	return r, nil
}

// reachable lets a harness that starts elsewhere find the service and the program that
// this shell has. It says so if that took a link. Doctor reports what it could not do.
func reachable(cmd *cobra.Command) (said []string) {
	settings, _ := config.LoadClient(cmd.Flags())
	local.Clone{URLs: settings.URLs}.Note()
	if link := install.FindProgram().Link(); link != "" {
		said = append(said, "Linked "+link+" to this program, for a harness that starts outside this Python environment.")
	}
	return said
}

// toCommit lists the changed files of this work tree that git does not ignore.
func toCommit(cmd *cobra.Command, p *project.Project, changes install.Plan) []string {
	paths := []string{}
	for _, c := range changes {
		if filepath.IsAbs(c.Path) {
			continue
		}
		path := c.Path
		// CLAUDE.md is often a link to AGENTS.md, which is then the file that changed.
		if target, err := filepath.EvalSymlinks(filepath.Join(p.Root, path)); err == nil {
			path, _ = filepath.Rel(p.Root, target)
		}
		paths = append(paths, path)
	}
	git := gitcmd.Git{Dir: p.Root, Options: []string{"-c", "core.quotePath=false"}}
	listed, _ := git.Run(cmd.Context(), append([]string{"check-ignore", "--"}, paths...)...)
	ignored := strings.Split(listed, "\n")
	return slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(ignored, path) })
}

// failed leaves out a folder that is not trusted yet, since the harness will ask.
func (r *setUp) failed() bool {
	return slices.ContainsFunc(r.Doctor.Checks, func(c doctor.Check) bool { return c.Status == doctor.Fail && !c.AwaitsTrust() })
}

func (r *setUp) print(w io.Writer) {
	say := func(format string, args ...any) { fmt.Fprintln(w, api.Printable(fmt.Sprintf(format, args...))) }
	if r.changed {
		r.printChanges(w, say)
	} else {
		say("Nothing to change: this clone and its work trees are set up.")
	}
	for _, line := range r.linked {
		say("%s", line)
	}
	if !r.Fenced {
		say("%s", noRemoteYet(r.remote))
	}
	faults := doctor.Report{}
	for _, c := range r.Doctor.Checks {
		if c.AwaitsTrust() {
			say("%s: %s.", c.Subject, c.Detail)
		} else if c.Status != doctor.OK {
			faults.Checks = append(faults.Checks, c)
		}
	}
	if fmt.Fprint(w, faults.Lines()); len(faults.Checks) > 0 {
		say("`leasefence doctor` shows every check.")
	}
}

func (r *setUp) printChanges(w io.Writer, say func(string, ...any)) {
	if r.Created && len(r.Resources) > 0 {
		say("Wrote %s. It protects %s.", project.FileName, holder.Quote(r.Resources))
		printDatabases(w, r.databases)
	}
	if r.Fenced {
		say("`git push` is fenced in this clone and its work trees.")
	}
	titles := map[bool][]string{}
	for _, h := range r.found {
		titles[h.EveryTree()] = append(titles[h.EveryTree()], h.Title)
	}
	if r.found == nil {
		say("No harness was found. Run this again once you have one, or name it: `leasefence install claude`.")
	}
	if titles[true] != nil {
		say("Connected %s in every work tree: restart any session that is open.", strings.Join(titles[true], ", "))
	}
	if titles[false] != nil {
		say("Connected %s here, and wherever the commit is checked out.", strings.Join(titles[false], ", "))
	}
	if slices.ContainsFunc(r.found, func(h install.Harness) bool { return h.Grants }) {
		say("Agents may now run these with no prompt and outside the sandbox: %s.", strings.Join(grantedCommands(), ", "))
	}
	if len(r.Commit) > 0 {
		say("Commit, for your teammates: %s", strings.Join(r.Commit, " "))
	}
}
