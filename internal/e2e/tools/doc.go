// Package tools holds only tests, which run real migration tools and drivers under
// the built program, against real servers and as an ordinary database user.
package tools
