package transport

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"
)

func shellCommand(command string) *exec.Cmd {
	cmd := inOwnSession(exec.Command(cmp.Or(os.Getenv("ComSpec"), "cmd.exe")))
	// cmd.exe does not undo the quoting that os/exec gives an argument.
	cmd.SysProcAttr.CmdLine = `cmd.exe /d /s /c "` + command + `"`
	return cmd
}

// inOwnSession keeps Ctrl-C from reaching the command, so that the caller can handle it.
func inOwnSession(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP, HideWindow: true}
	return cmd
}

func signalGroup(process *os.Process, _ syscall.Signal) {
	process.Kill()
}
