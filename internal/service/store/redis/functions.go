package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"
)

// library is the rules as Redis Functions, which are defined once, whereas a script
// defines them anew on each run. It only saves time: wherever it is missing or
// forbidden, the same rules run as a script.
type library struct {
	// name ends in a hash of the code, so releases that share a Redis have one each.
	name, source string
}

var rulesLibrary = sync.OnceValue(func() library {
	// Redis hides its Lua libraries during a load, so the first call defines the rules.
	code := "local function define()\n" + assemble() + "end\n" + luaFile("library")
	name := "leasefence_" + goredis.NewScript(code).Hash()[:16]
	return library{name: name, source: fmt.Sprintf("#!lua name=%s\nlocal NAME = %[1]q\n%s", name, code)}
})

// offerLibrary loads the library if the node lacks it, and notes whether it can be
// called. This is off the path of requests, so none depends on how a host refuses.
func (s *Store) offerLibrary(ctx context.Context, node *goredis.Client) {
	lib := rulesLibrary()
	probe := func() error { return node.FCall(ctx, lib.name+"_probe", nil).Err() }
	err := probe()
	if functionMissing(err) {
		// Another server may load it first, so only the probe tells.
		_ = node.FunctionLoad(ctx, lib.source).Err()
		err = probe()
	}
	if _, refused := errors.AsType[goredis.Error](err); err == nil || refused {
		s.originOf(node).hasLibrary.Store(err == nil)
	}
}

func functionMissing(err error) bool { return err != nil && refusedWith(err, "Function not found") }

// functionRefused reports whether an FCALL certainly did not start, for a reason
// that leaves a script free to.
func functionRefused(err error) bool {
	return functionMissing(err) || forbidden(err) && strings.Contains(strings.ToLower(err.Error()), "'fcall'")
}
