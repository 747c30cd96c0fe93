// Package examples has no code. Its tests run the Python and TypeScript example
// harnesses, and the TypeScript SDK's MCP client, against the real service.
package examples
