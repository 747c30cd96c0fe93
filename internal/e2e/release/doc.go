// Package release tests the two promises against the last release, which it
// builds from git history: what that release stored still opens, and its command
// line still works with today's service. It has only tests.
package release
