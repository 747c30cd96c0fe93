// Package packages tests Leasefence from other languages: the wheel and the npm
// tarball as installed outside the checkout, real agent frameworks under a scripted
// model, and the official MCP client. It has only tests.
package packages
