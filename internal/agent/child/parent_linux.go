package child

import "syscall"

// dieWithParent keeps a command from going on once nothing heartbeats for it.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
