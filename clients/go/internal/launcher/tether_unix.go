//go:build unix

package launcher

import (
	"os"
	"os/exec"
	"syscall"
)

// startTethered starts the shell in a session of its own, and returns the other end of the socket that is its stdin.
func startTethered(shell *exec.Cmd) (*os.File, error) {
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
	// Only then does Close end a read.
	syscall.SetNonblock(ends[0], true)
	ours, theirs := os.NewFile(uintptr(ends[0]), "tether"), os.NewFile(uintptr(ends[1]), "tether")
	defer theirs.Close()
	shell.Stdin, shell.SysProcAttr = theirs, &syscall.SysProcAttr{Setsid: true}
	if err := shell.Start(); err != nil {
		ours.Close()
		return nil, err
	}
	return ours, nil
}

// killGroup is for a leader that is not yet reaped, so that a group with its number can only be its own.
func killGroup(leader *os.Process) { syscall.Kill(-leader.Pid, syscall.SIGKILL) }
