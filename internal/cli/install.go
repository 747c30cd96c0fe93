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
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/agent/project/detect"
	"github.com/leasefence/leasefence/internal/agent/push"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/cli/doctor"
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
	found     []install.Harness
	databases []project.Migrations
}

const installDetails = `

It exits 1 if a check fails, other than a folder that a harness has yet to trust.`

func installCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Set up this clone and all its work trees, or only the part that you name",
		Long: "Set up this clone and all its work trees. It writes the project file if there is none, fences\n" +
			"`git push`, connects each harness that you or the project use, and checks the result as\n" +
			"`doctor` does. It is safe to repeat." + installDetails,
		Args: noUnknownCommand,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dryRun {
				return previewInstall(cmd)
			}
			result, err := installAll(cmd)
			if err != nil {
				return err
			}
			if err := printResult(cmd, result, result.print); err != nil || !result.failed() {
				return err
			}
			return exitStatus(exitFailure)
		},
	}
	config.AddClientFlags(cmd.Flags())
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
	if fenced, err := push.Installed(cmd.Context(), p); err == nil && !fenced {
		result.Next = append(result.Next, "would fence `git push`")
	}
	return printResult(cmd, result, result.print)
}

func installAll(cmd *cobra.Command) (*setUp, error) {
	opts, err := agentOptions(cmd)
	if err != nil {
		return nil, err
	}
	p, err := project.Find("")
	if err != nil {
		return nil, err
	}
	if !p.Marked {
		return nil, api.Errorf(api.CodeInvalid, "%s is in no git repository and has no %s: run this in your project", p.Root, project.FileName)
	}
	r := &setUp{Created: !p.HasFile, found: install.Found(p), Resources: []string{}, Harnesses: []string{}}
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
	rerouted, err := installGit(cmd, p)
	if r.Fenced = err == nil; err != nil && !errors.Is(err, git.ErrNoRemote) {
		return nil, fmt.Errorf("the rest is set up, but `git push` is not fenced: %w", err)
	}
	r.remote, r.changed = p.Remote, r.Created || rerouted || len(r.Changes) > 0
	for _, resource := range p.Resources {
		r.Resources = append(r.Resources, resource.Name)
	}
	for _, h := range r.found {
		r.Harnesses = append(r.Harnesses, h.Name)
	}
	if r.Commit = toCommit(cmd, p, r.Changes); r.Created {
		r.Commit = append([]string{project.FileName}, r.Commit...)
	}
	r.Doctor = doctor.Examine(cmd.Context(), opts)
	return r, nil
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
		if _, err := (gitcmd.Git{Dir: p.Root}).Run(cmd.Context(), "check-ignore", "--quiet", "--", path); err != nil {
			paths = append(paths, path)
		}
	}
	return paths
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

const uninstallDetails = `

It also leaves .leasefence/, .git/leasefence/, refs/leasefence/* on the remote, and the hooks in
commits, which run again when one is checked out. The database keeps its leasefence schema or
leasefence_* tables if you used migrate or the triggers. The local service stays, with the data and
state_dir folders.`

func uninstallCommand() *cobra.Command {
	result := harnessResult{}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Undo the install in this clone and all its work trees, or only the part that you name",
		Long: "Take Leasefence out of every harness's settings, in all the work trees of this clone, and stop\n" +
			"fencing `git push`. The project file stays." + uninstallDetails,
		Args: noUnknownCommand,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// This is the way out when the project file is what is broken.
			p, err := project.Locate("")
			if err != nil {
				return err
			}
			if result.Changes, err = uninstallHarnesses(cmd, p, result.DryRun); err != nil {
				return err
			}
			if result.DryRun {
				return printResult(cmd, result, result.print)
			}
			removed, err := push.Uninstall(cmd.Context(), p)
			if err != nil && !errors.Is(err, git.ErrNoRemote) {
				return err
			}
			if removed {
				result.Next = append(result.Next, "`git push` is no longer fenced in this clone.")
			}
			if len(toCommit(cmd, p, result.Changes)) > 0 {
				result.Next = append(result.Next, "A commit of these changes removes the hooks for your teammates too.")
			}
			return printResult(cmd, result, result.print)
		},
	}
	cmd.Flags().BoolVar(&result.DryRun, "dry-run", false, "show the changes to files, and make none")
	cmd.AddCommand(uninstallGitCommand(), uninstallGitServerCommand(), uninstallPostgresCommand(),
		serviceCommand(false, "Stop the local service, and remove its unit", "Its store is kept."))
	for _, h := range install.Harnesses() {
		cmd.AddCommand(harnessCommand(h, "Take Leasefence out of every work tree's settings for "+h.Title, h.Uninstall, finishUninstall))
	}
	return cmd
}

// uninstallHarnesses takes in the clone's other projects, since `git push` stops
// being fenced for them too.
func uninstallHarnesses(cmd *cobra.Command, p *project.Project, dryRun bool) (install.Plan, error) {
	listed, _ := gitcmd.Git{Dir: p.Root}.Run(cmd.Context(),
		"ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", ":(top,glob)**/"+project.FileName)
	all := install.Plan{}
	// The last name is empty, and stands for this project.
	for name := range strings.SplitSeq(listed, "\x00") {
		one, err := project.Locate(filepath.Join(p.Root, filepath.Dir(name)))
		if err != nil || (name != "" && one.Root == p.Root) {
			continue
		}
		changes, err := install.Uninstall(one, install.Harnesses()...)
		if err == nil && !dryRun {
			err = changes.Apply()
		}
		if err != nil {
			return nil, err
		}
		for _, c := range changes {
			if !filepath.IsAbs(c.Path) {
				c.Path = filepath.ToSlash(filepath.Join(filepath.Dir(name), c.Path))
			}
		}
		all = append(all, changes...)
	}
	return all, nil
}
