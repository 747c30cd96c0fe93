//go:build unix

package testredis

import "syscall"

// Freeze stops the process where it is. Its connections stay open and silent.
func (s *Server) Freeze() (thaw func()) {
	s.tb.Helper()
	signal := func(sig syscall.Signal) {
		if err := s.Process.Cmd.Process.Signal(sig); err != nil {
			s.tb.Fatal(err)
		}
	}
	signal(syscall.SIGSTOP)
	return func() { signal(syscall.SIGCONT) }
}
