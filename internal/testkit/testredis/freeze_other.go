//go:build !unix

package testredis

// Freeze skips the test, since only Unix can stop a process where it is.
func (s *Server) Freeze() (thaw func()) {
	s.tb.Skip("a process cannot be frozen on this system")
	return nil
}
