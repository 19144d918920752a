package exec

import "syscall"

// endWithParent keeps the program of a batchd that was killed from running beside that of the restart.
func endWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
