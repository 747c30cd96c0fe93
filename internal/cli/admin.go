package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/service/auth"
)

// floored is the service's reply, and where the token came from.
type floored struct {
	api.Floor
	Namespace string           `json:"namespace"`
	Recorded  []agent.Recorded `json:"recorded,omitzero"`
}

const floorDetails = `

It is safe to repeat. If a resource cannot be read, it raises the counter for the rest, names that
one and fails. So that enough tokens remain, the highest floor is 9e15 plus the Unix time in
milliseconds.`

func floorCommand() *cobra.Command {
	var fromResources bool
	cmd := holderCommand(&cobra.Command{
		Use:   "floor {TOKEN | --from-resources}",
		Short: "Make every later token higher than one, as after the store was lost",
		Long: "Make every later token of the namespace higher than TOKEN, or than the highest that this project's\n" +
			"databases, remote and files have recorded. It never lowers the counter, cannot be undone, and needs\n" +
			"an admin key." + floorDetails,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || fromResources == (len(args) == 1) {
				return api.Errorf(api.CodeInvalid, "give either one token or --from-resources")
			}
			return nil
		},
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		if fromResources {
			return floorFromResources(cmd, a)
		}
		token, err := api.ParseToken(args[0])
		if err != nil {
			return api.Invalidf("token", "%v", err)
		}
		return raiseFloor(cmd, a, token, nil)
	})
	cmd.Flags().BoolVar(&fromResources, "from-resources", false, "take the highest token that this project's databases, remote and files have recorded")
	return cmd
}

// floorFromResources goes on past a resource that is out of reach, so that the
// others are usable again, and then fails.
func floorFromResources(cmd *cobra.Command, a *agent.Agent) error {
	found, unread := a.Recorded(cmd.Context())
	highest := agent.Highest(found)
	if !a.Project.Marked && highest.Token == 0 && unread == nil {
		return api.Errorf(api.CodeInvalid, "%s has no fences, no %s and no git repository: run this in a checkout of the project", a.Project.Root, project.FileName)
	}
	if err := raiseFloor(cmd, a, highest.Token, found); err != nil || unread == nil {
		return err
	}
	const incomplete = "the floor may still be too low, because not every resource could be read. Mend this and run it again:\n%v"
	if code := problem(unread).Code; code != codeFailed {
		return api.Errorf(code, incomplete, unread)
	}
	return fmt.Errorf(incomplete, unread)
}

func raiseFloor(cmd *cobra.Command, a *agent.Agent, token api.Token, found []agent.Recorded) error {
	floor, err := a.Service.Floor(cmd.Context(), token)
	if err != nil {
		return err
	}
	return printResult(cmd, floored{Floor: floor, Namespace: a.Service.Namespace(), Recorded: found}, func(w io.Writer) {
		if highest := agent.Highest(found); highest.Token > 0 {
			fmt.Fprintf(w, "The highest recorded token is %d, in %s.\n", highest.Token, highest)
		} else if found != nil {
			fmt.Fprintln(w, "No resource that was read has a token of this namespace.")
		}
		if floor.Token > token {
			fmt.Fprint(w, "The counter was higher already. ")
		}
		fmt.Fprintf(w, "Every later token in the namespace %q is above %d.\n", a.Service.Namespace(), floor.Token)
	})
}

func backupCommand() *cobra.Command {
	return holderCommand(&cobra.Command{
		Use:   "backup",
		Short: "Copy the running embedded store, and print the copy's folder",
		Long: "Have the service make a consistent copy of its embedded store, and print where that is on\n" +
			"the service's machine. To restore it, serve a copy of that folder with --data.",
	}, func(cmd *cobra.Command, a *agent.Agent, _ []string) error {
		backup, err := a.Service.Backup(cmd.Context())
		if err != nil {
			return err
		}
		return printText(cmd, backup, api.Printable(backup.Path)+"\n")
	})
}

func keygenCommand() *cobra.Command {
	var key auth.Key
	cmd := &cobra.Command{
		Use:   "keygen NAME",
		Short: "Make an API key, add its hash to the keys file, and print it once",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := config.LoadKeysFile(cmd.Flags())
			if err != nil {
				return err
			} else if path == "" {
				return api.Invalidf("keys_file", "name the file to add the key to, with --keys-file")
			}
			key.Name = args[0]
			secret, err := auth.Add(path, &key)
			if err != nil {
				return err
			}
			made := struct {
				api.Identity
				APIKey string `json:"api_key"`
			}{key.Identity(), secret}
			return printResult(cmd, made, func(w io.Writer) {
				fmt.Fprintf(cmd.ErrOrStderr(), "Added the %s key %q to %s. It is shown only now; give it to its user as LEASEFENCE_API_KEY.\n", key.Role, key.Name, path)
				fmt.Fprintln(w, secret)
			})
		},
	}
	cmd.Flags().String("keys-file", "", "the `file` that the service reads its keys from")
	cmd.Flags().StringVar((*string)(&key.Role), "role", string(api.RoleAgent), "reader, agent or admin")
	completeWith(cmd, "role", string(api.RoleReader), string(api.RoleAgent), string(api.RoleAdmin))
	cmd.Flags().StringArrayVar(&key.Namespaces, "namespace", nil, "limit the key to this `namespace`; may be repeated")
	cmd.Flags().StringArrayVar(&key.Prefixes, "prefix", nil, "limit the key to this `resource` and what is below it; may be repeated")
	return cmd
}
