//go:build !linux && !darwin && !windows

package session

func find(int) (Process, bool) { return Process{}, false }

func processes() []Process { return nil }
