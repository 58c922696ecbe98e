//go:build unix

package transport

import (
	"os"
	"os/exec"
	"regexp"
	"syscall"
)

var mayPrompt = regexp.MustCompile(`(^|[\s/;&|(])(ssh|sudo|doas|su)\s`)

func shellCommand(command string) *exec.Cmd {
	// A command that may prompt for a password needs the controlling terminal, so it keeps that, and ignores Ctrl-C.
	if mayPrompt.MatchString(command) {
		return exec.Command("/bin/sh", "-c", "trap '' INT QUIT; "+command)
	}
	return inOwnSession(exec.Command("/bin/sh", "-c", command))
}

// inOwnSession keeps Ctrl-C from reaching the command, so that the caller can handle it.
func inOwnSession(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func signalGroup(process *os.Process, signal syscall.Signal) {
	// Signal fails once the program has been reaped. Until then, the group's id cannot have been reused.
	if process.Signal(signal) == nil {
		syscall.Kill(-process.Pid, signal)
	}
}
