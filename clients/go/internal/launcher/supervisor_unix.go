//go:build unix

package launcher

import (
	"os"
	"os/exec"
	"syscall"
)

// startSupervisor starts the shell in a session of its own, and returns the other end of the socket that is its stdin.
func startSupervisor(shell *exec.Cmd) (*os.File, error) {
	// No other child may inherit the socket, or it would stay open after this process has died.
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	// Only a non-blocking file lets Close interrupt a Read.
	syscall.SetNonblock(ends[0], true)
	ours, theirs := os.NewFile(uintptr(ends[0]), "supervisor"), os.NewFile(uintptr(ends[1]), "supervisor")
	defer theirs.Close()
	shell.Stdin, shell.SysProcAttr = theirs, &syscall.SysProcAttr{Setsid: true}
	if err := shell.Start(); err != nil {
		ours.Close()
		return nil, err
	}
	return ours, nil
}

// killGroup kills a process group. The leader must not have been reaped yet, or the group's id could have been reused.
func killGroup(leader *os.Process) { syscall.Kill(-leader.Pid, syscall.SIGKILL) }
