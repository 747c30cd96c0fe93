// Package deploy holds the files that run Leasefence in production, and the
// tests of them and of the release archives. It has no code to import.
package deploy
