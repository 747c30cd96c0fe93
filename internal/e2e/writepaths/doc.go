// Package writepaths runs the manual's ways to fence a team's own service against
// real proxies and databases, and looks for a lease's secret everywhere else. It
// has only tests.
package writepaths
