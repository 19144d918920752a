//go:build unix && !linux

package exec

import "syscall"

func endWithParent(*syscall.SysProcAttr) {}
