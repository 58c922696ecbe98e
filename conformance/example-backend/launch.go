// This file starts a program, with three pipes and nothing else of the backend's.
// Rules: 3.1 to 3.3, 3.6 to 3.9, 8.2.
//
// It does not use os/exec, which searches the backend's PATH and wants to wait for the child itself.

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// shedInheritance gives up the state that the backend has inherited and would otherwise pass on to every program.
func shedInheritance() error {
	// An ignored signal stays ignored across exec, while a caught one is reset to its default. Go already catches the
	// others.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGCONT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	descriptors, err := os.ReadDir("/proc/self/fd")
	for _, entry := range descriptors {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	if score, _ := os.ReadFile("/proc/self/oom_score_adj"); bytes.HasPrefix(score, []byte("-")) {
		return os.WriteFile("/proc/self/oom_score_adj", []byte("0"), 0)
	}
	return err
}

// launch starts the program and the goroutines that serve its pipes, or says why it could not.
func (e *execution) launch(r *pb.SpawnRequest) *pb.StartFailure {
	// The error of a failed start does not say whether the directory or the program was at fault, so check the directory
	// first. With "/." appended, the path must be a directory that may be entered.
	if err := unix.Access(r.Cwd+"/.", unix.X_OK); err != nil {
		return startFailure(r, pb.StartStep_START_STEP_CWD, r.Cwd, err)
	}
	ours, theirs, err := makePipes(r.MergeStderr)
	defer closeAll(theirs)
	env, args, pid := environment(r), r.Args, 0
	if err == nil && r.ShellText {
		args, err = e.shellArgs(r, env)
	}
	if err == nil {
		argv := append([]string{r.Command}, args...)
		stdio := []uintptr{uintptr(theirs[0]), uintptr(theirs[1]), uintptr(theirs[len(theirs)-1])}
		attr := &syscall.ProcAttr{Dir: r.Cwd, Files: stdio, Sys: &syscall.SysProcAttr{Setsid: true}}
		for name, value := range env {
			attr.Env = append(attr.Env, name+"="+value)
		}
		pid, err = searchAndRun(argv, env["PATH"], attr)
	}
	if err != nil {
		closeAll(ours)
		return startFailure(r, pb.StartStep_START_STEP_PROGRAM, r.Command, err)
	}

	e.record.Pid = new(uint32(pid))
	e.tree = tree{leader: pid, session: pid, mark: executionVariable + "=" + instanceID + "/" + r.Id}
	programs[pid] = e
	e.openInput(ours[0])
	e.openOutput(ours[1], pb.OutputStream_OUTPUT_STREAM_STDOUT)
	if !r.MergeStderr {
		e.openOutput(ours[2], pb.OutputStream_OUTPUT_STREAM_STDERR)
	}
	return nil
}

// makePipes gives both ends of the pipes for stdin, stdout and, unless it is merged, stderr. Only our ends never block.
func makePipes(merged bool) (ours, theirs []int, err error) {
	for fd := 0; fd < 2 || fd == 2 && !merged; fd++ {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return ours, theirs, err
		}
		our, their := ends[0], ends[1]
		if fd == 0 {
			our, their = their, our
		}
		unix.SetNonblock(our, true)
		ours, theirs = append(ours, our), append(theirs, their)
	}
	return ours, theirs, nil
}

func closeAll(descriptors []int) {
	for _, fd := range descriptors {
		unix.Close(fd)
	}
}

// searchAndRun finds a program as execvp does. A file that may not be run is reported only if no later one may.
func searchAndRun(argv []string, searchPath string, attr *syscall.ProcAttr) (int, error) {
	if strings.Contains(argv[0], "/") {
		return runFile(argv[0], argv, attr)
	}
	failure := unix.ENOENT
	for directory := range strings.SplitSeq(searchPath, ":") {
		if directory == "" {
			directory = "."
		}
		switch pid, err := runFile(directory+"/"+argv[0], argv, attr); err {
		case unix.EACCES:
			failure = unix.EACCES
		case unix.ENOENT, unix.ENOTDIR:
		default:
			return pid, err
		}
	}
	return 0, failure
}

// runFile runs one file, under /bin/sh if it is text that the kernel cannot run.
func runFile(file string, argv []string, attr *syscall.ProcAttr) (int, error) {
	absolute := file
	if !path.IsAbs(file) {
		absolute = attr.Dir + "/" + file
	}
	if err := unix.Access(absolute, unix.X_OK); err != nil {
		return 0, err // This saves a fork for each directory of PATH.
	}
	pid, err := forkExec(file, argv, attr)
	if err == unix.ENOEXEC && isText(absolute) {
		return forkExec("/bin/sh", append([]string{"/bin/sh", file}, argv[1:]...), attr)
	}
	return pid, err
}

func isText(file string) bool {
	opened, err := os.Open(file)
	if err != nil {
		return false
	}
	defer opened.Close()
	head := make([]byte, 256)
	size, _ := opened.Read(head)
	firstLine, _, _ := bytes.Cut(head[:size], []byte("\n"))
	return !bytes.Contains(firstLine, []byte{0})
}

// forkExec forks from a thread with no blocked signal and no raised priority, since a child inherits both from its thread.
func forkExec(file string, argv []string, attr *syscall.ProcAttr) (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
	if priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0); priority > 20 { // The kernel gives 20 minus the nice value.
		unix.Setpriority(unix.PRIO_PROCESS, 0, 0)
	}
	return syscall.ForkExec(file, argv, attr)
}

func startFailure(r *pb.SpawnRequest, step pb.StartStep, file string, err error) *pb.StartFailure {
	errno, _ := errors.AsType[syscall.Errno](err)
	message := fmt.Sprintf("cannot run %q: %v", file, err)
	if step == pb.StartStep_START_STEP_CWD {
		message = fmt.Sprintf("cannot enter the directory %q: %v", file, err)
	} else if errno == unix.ENOENT && strings.ContainsAny(r.Command, " \t\n") {
		message += "; no shell reads the command, so split it into command and args"
	}
	return &pb.StartFailure{Message: message, Detail: &pb.ErrorDetail{
		Code:        pb.ErrorCode_ERROR_CODE_START_FAILED,
		ExecutionId: r.Id,
		Started:     pb.Started_STARTED_NO,
		Step:        step,
		Errno:       unix.ErrnoName(errno),
		Path:        validText(file),
	}}
}
