// Package version names this build. It imports nothing from this module.
package version

import "runtime/debug"

// release is set by the linker, from the Makefile.
var release string

// String returns the release, or else the module version that Go recorded.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
