// Command leasefence is the lease-and-fence service and its agent side.
package main

import (
	"os"

	"github.com/leasefence/leasefence/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
