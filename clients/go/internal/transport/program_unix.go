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
	// A password prompt needs the controlling terminal. Such a command keeps it, and ignores its Ctrl-C.
	if mayPrompt.MatchString(command) {
		return exec.Command("/bin/sh", "-c", "trap '' INT QUIT; "+command)
	}
	return inOwnSession(exec.Command("/bin/sh", "-c", command))
}

// inOwnSession leaves Ctrl-C for the caller to handle.
func inOwnSession(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func signalGroup(process *os.Process, signal syscall.Signal) {
	// Until the program is reaped, a group with its number can only be its own.
	if process.Signal(signal) == nil {
		syscall.Kill(-process.Pid, signal)
	}
}
