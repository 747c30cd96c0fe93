//go:build !linux

package file

import "os"

func keepAttributes(*os.File, string) error { return nil }
