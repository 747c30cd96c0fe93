// Package waits times everything that a user or an agent waits for: each command, hook
// event, MCP tool and HTTP route, as a real process, beside the plain command that it wraps.
// It has only tests.
//
//	make waits                                   # the manual's table
//	make waits SCENES='push|routes' ARGS=-full   # each row of some scenes
//
// A scene is a few steps that can be repeated, such as an acquire, a renew and a release.
// It is played on a project of the usual size and on one of ten times that, by turns, first
// to warm up and then for 15 rounds or 10 s, but at least three rounds. Each step follows
// its plain command, and the ratio is that of their medians. Where a step wraps nothing,
// the plain command is `leasefence version`. A step that fails or is refused fails the
// run, unless the refusal is what it times.
//
// The remote, PostgreSQL and the service are on this machine, and no rival wants what a
// step takes. The service has the embedded store, but for a second run of the routes on
// Redis, and syncs every write. An MCP tool is timed as a call to a server that is running.
//
// `make test` plays each scene once on a tiny project, and fails if a command, an event, a
// tool or a route has no step.
package waits
