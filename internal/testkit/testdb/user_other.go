//go:build !unix

package testdb

import "os/exec"

func giveAway(string) error { return nil }

func dropRoot(*exec.Cmd) {}
