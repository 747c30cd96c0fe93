package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/service/auth"
)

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
