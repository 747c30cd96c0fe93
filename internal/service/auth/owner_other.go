//go:build !unix

package auth

func keepOwner(string) (restore func()) { return func() {} }
