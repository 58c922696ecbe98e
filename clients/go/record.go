package guestwire

import (
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// A Status is the state of an execution.
type Status string

// The statuses. Starting, running and cancelling are active, and the five after them are final.
const (
	StatusStarting    Status = "starting"
	StatusRunning     Status = "running"
	StatusCancelling  Status = "cancelling"
	StatusExited      Status = "exited"      // Ended by itself, by a signal or for lack of memory.
	StatusTimedOut    Status = "timed_out"   // Stopped at its deadline or the agent's expiry.
	StatusCancelled   Status = "cancelled"   // Stopped by a cancel, the output limit, abandonment or shutdown.
	StatusFailed      Status = "failed"      // Never started.
	StatusInterrupted Status = "interrupted" // Was active when the agent died.
	StatusUnknown     Status = "unknown"     // From a newer agent. It is never a success, and [Record.Final] says whether it is over.
)

// Active reports whether the status is one of the three active ones. To ask whether an execution is over, use
// [Record.Final], which is also right for StatusUnknown.
func (s Status) Active() bool {
	return s == StatusStarting || s == StatusRunning || s == StatusCancelling
}

// A Cause says why an execution was stopped. If there were several reasons, it is the first. It is empty if the
// execution was not stopped.
type Cause string

// The causes of a stop.
const (
	CauseTimeout     Cause = "timeout"
	CauseExpiry      Cause = "expiry"
	CauseCancel      Cause = "cancel"
	CauseOutputLimit Cause = "output_limit"
	CauseAbandoned   Cause = "abandoned"
	CauseShutdown    Cause = "shutdown"
	CauseOutOfMemory Cause = "out_of_memory"
	CauseUnknown     Cause = "unknown" // From a newer agent.
)

// An Exit says how a program ended, as reported by the kernel: with a code or by a signal. Its methods may be called on
// nil, which has neither.
type Exit struct {
	code       int
	signal     Signal
	coreDumped bool
}

// Code returns the exit code, and whether there is one.
func (e *Exit) Code() (code int, ok bool) {
	if e == nil || e.signal != 0 {
		return 0, false
	}
	return e.code, true
}

// Signal returns the signal that ended the program, and whether one did.
func (e *Exit) Signal() (signal Signal, ok bool) {
	if e == nil {
		return 0, false
	}
	return e.signal, e.signal != 0
}

// CoreDumped reports whether the signal made a core dump.
func (e *Exit) CoreDumped() bool { return e != nil && e.coreDumped }

func (e *Exit) String() string {
	if code, ok := e.Code(); ok {
		return fmt.Sprint("exit status ", code)
	}
	if signal, ok := e.Signal(); ok {
		return fmt.Sprint("killed by ", signal)
	}
	return "no exit"
}

// A Record describes one run of a program. It must not be changed.
type Record struct {
	ID string
	// Name and Session are the values that the execution was started with.
	Name, Session string
	// InstanceID is the instance id that the agent had when the execution was started.
	InstanceID string
	Status     Status
	// Exit is set from the moment the program has ended, which may be before the status is final.
	Exit  *Exit
	Cause Cause
	// Pid is 0 if the program never started.
	Pid int

	// Args holds the program, and then its arguments. Bytes that are not UTF-8 show as U+FFFD.
	Args      []string
	Dir, User string
	// EnvNames are the variables that the start set. A record never shows their values.
	EnvNames []string
	// Shortened is true if Args or EnvNames was too long for the record, which then holds only the beginning.
	Shortened bool
	Labels    map[string]string
	// Terminal is the terminal's current size, or nil if there is no terminal.
	Terminal *TerminalSize

	CreatedAt, FinishedAt time.Time
	// Usage is set once Exit is.
	Usage Usage

	// OutputBytes is the cursor at the end of the output. The agent still has the output from RetainedFrom onwards.
	OutputBytes, RetainedFrom int64
	// Acknowledged is the cursor up to which the owner has acknowledged the output.
	Acknowledged int64
	// ExitCursor is set once Exit is. Everything that the program itself wrote lies before this cursor.
	ExitCursor int64
	// Truncated is true if the agent dropped output that no owner had acknowledged.
	Truncated bool
	// OutputLeftOpen is true if the agent ended the output while another process, such as a daemon, still held it open.
	OutputLeftOpen bool
	// FilterLeftRunning is true if the output was ended while a filter, as in "exec > >(sed …)", was still running.
	// Output that the filter prints later can be read only by observers.
	FilterLeftRunning bool

	// Attached is true if the execution has an owner. OwnerEpoch increases at each change of owner.
	Attached   bool
	OwnerEpoch uint32
	// Input is set if the execution was started with open input or a terminal.
	Input *InputState

	// Killed lists the processes that were ended when the execution was stopped. Survivors lists any that outlived
	// SIGKILL.
	Killed, Survivors []ProcessInfo
	// HasSurvivors says that the program has ended, and processes that it started may live on.
	HasSurvivors bool
	// Failure says why the program did not start. It is set only for StatusFailed.
	Failure *Error
}

// Final reports whether the execution is over.
func (r *Record) Final() bool {
	if r.Status == StatusUnknown {
		return !r.FinishedAt.IsZero()
	}
	return !r.Status.Active()
}

// Success reports whether the program ended by itself with code 0.
func (r *Record) Success() bool {
	code, ok := r.Exit.Code()
	return r.Status == StatusExited && ok && code == 0
}

// Usage is the time and memory that a program used. PeakMemoryBytes is 0 unless a cgroup measured it.
type Usage struct {
	Wall, UserCPU, SystemCPU time.Duration
	PeakMemoryBytes          uint64
}

// InputState describes a program's input. Offset is the number of bytes accepted, Ended says that the caller has ended
// the input, and Closed says that the program has closed it.
type InputState struct {
	Offset        int64
	Ended, Closed bool
}

// ProcessInfo names a process in the guest.
type ProcessInfo struct {
	Pid  int
	Name string
}

// Cursors stay below this, so that sums of them cannot overflow.
const maxCursor = math.MaxInt64 / 4

func toRecord(from *pb.Execution) (*Record, error) {
	if from == nil {
		return nil, brokenReply("its answer has no record")
	}
	if max(from.OutputBytes, from.RetainedFrom, from.Acknowledged, from.GetExitCursor(), from.Input.GetOffset()) > maxCursor {
		return nil, brokenReply("a record has a cursor out of range")
	}
	milliseconds := func(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }
	record := &Record{
		ID:         from.Id,
		Name:       from.Name,
		Session:    from.Session,
		InstanceID: from.InstanceId,
		Status:     Status(enumNameOrUnknown(pb.Status_name, int32(from.Status), "STATUS_")),
		Cause:      Cause(enumNameOrUnknown(pb.StopCause_name, int32(from.Cause), "STOP_CAUSE_")),
		Pid:        int(from.GetPid()),
		Args:       append([]string{from.Command}, from.Args...),
		Dir:        from.Cwd,
		User:       from.User,
		EnvNames:   from.EnvNames,
		Shortened:  from.Shortened,
		Labels:     from.Labels,
		CreatedAt:  toTime(from.CreatedAt),
		FinishedAt: toTime(from.FinishedAt),
		Usage: Usage{
			Wall:            milliseconds(from.Usage.GetWallMs()),
			UserCPU:         milliseconds(from.Usage.GetUserCpuMs()),
			SystemCPU:       milliseconds(from.Usage.GetSystemCpuMs()),
			PeakMemoryBytes: from.Usage.GetPeakMemoryBytes(),
		},
		OutputBytes:       int64(from.OutputBytes),
		RetainedFrom:      int64(from.RetainedFrom),
		Acknowledged:      int64(from.Acknowledged),
		ExitCursor:        int64(from.GetExitCursor()),
		Truncated:         from.Truncated,
		OutputLeftOpen:    from.OutputLeftOpen,
		FilterLeftRunning: from.FilterLeftRunning,
		Attached:          from.Attached,
		OwnerEpoch:        from.OwnerEpoch,
		Killed:            toProcesses(from.Killed),
		Survivors:         toProcesses(from.Survivors),
		HasSurvivors:      from.HasSurvivors,
	}
	if record.Status == "" {
		return nil, brokenReply("a record has no status")
	}
	if from.Exit != nil {
		var err error
		if record.Exit, err = toExit(from.Exit); err != nil {
			return nil, err
		}
		// Callers rely on StatusExited having an exit. If the kind of exit is too new for this client, so is the
		// status.
		if record.Exit == nil && record.Status == StatusExited {
			record.Status = StatusUnknown
		}
	} else if record.Status == StatusExited {
		return nil, brokenReply("a record says exited and has no exit")
	}
	if size := from.Terminal; size != nil {
		record.Terminal = &TerminalSize{Cols: int(size.Cols), Rows: int(size.Rows)}
	}
	if input := from.Input; input != nil {
		record.Input = &InputState{Offset: int64(input.Offset), Ended: input.Ended, Closed: input.Closed}
	}
	if failure := from.Failure; failure != nil {
		record.Failure = errorOfDetail(failure.Detail, failure.Message, ErrStartFailed).about(from.Id, StartedNo)
	}
	return record, nil
}

// toExit gives nil for a kind of exit from a newer backend.
func toExit(from *pb.Exit) (*Exit, error) {
	if from != nil && from.Kind == nil {
		return nil, nil
	}
	if kind, ok := from.GetKind().(*pb.Exit_Code); ok && kind.Code <= 255 {
		return &Exit{code: int(kind.Code)}, nil
	}
	if signal := Signal(from.GetSignal().GetNumber()); signal.valid() {
		return &Exit{signal: signal, coreDumped: from.GetSignal().CoreDumped}, nil
	}
	return nil, brokenReply("an exit is neither a code from 0 to 255 nor a signal from 1 to 64")
}

func toTime(from *timestamppb.Timestamp) time.Time {
	if from == nil {
		return time.Time{}
	}
	return from.AsTime()
}

func toProcesses(from []*pb.ProcessInfo) (processes []ProcessInfo) {
	for _, each := range from {
		processes = append(processes, ProcessInfo{Pid: int(each.Pid), Name: each.Name})
	}
	return processes
}

// command names the execution in error messages: by its shell line, or else by its program.
func (r *Record) command() string {
	isLine := len(r.Args) == 3 && strings.HasSuffix(r.Args[0], "sh") && (r.Args[1] == "-c" || r.Args[1] == "-lc")
	if isLine || r.Session != "" {
		return r.Args[len(r.Args)-1]
	}
	return r.Args[0]
}

// ending says in a few words how the execution ended.
func (r *Record) ending() string {
	switch {
	case r.Exit == nil:
		return string(r.Status)
	case r.Cause != "":
		return fmt.Sprintf("%v, cause: %s", r.Exit, r.Cause)
	}
	return r.Exit.String()
}

// stopError returns the error for a final status other than StatusExited, so that a stop cannot pass for a success.
func (r *Record) stopError() *Error {
	var err *Error
	switch name := r.command(); {
	case r.Failure != nil:
		err = r.Failure
	case r.Status == StatusInterrupted:
		err = newError(ErrInterrupted, "the agent ended while %s was running, so how it ended is unknown; it was not run again", r.ID)
	case r.Status == StatusUnknown:
		err = newError(ErrInterrupted, "%s ended in a way that this client does not know: upgrade the client; it was not run again", r.ID)
	case r.Cause == CauseExpiry:
		err = newError(ErrTimedOut, "%.200q was stopped at the agent's expiry", name)
	case r.Status == StatusTimedOut:
		err = newError(ErrTimedOut, "%.200q was stopped at its deadline; raise Timeout if it needs longer", name)
	default:
		err = newError(ErrAborted, "%.200q was stopped (cause: %s)", name, r.Cause)
	}
	return r.blame(err)
}

// blame returns a copy of err with this execution's id and record attached.
func (r *Record) blame(err *Error) *Error {
	err = err.about(r.ID, StartedYes)
	if r.Pid == 0 && r.Exit == nil && r.Status != StatusInterrupted {
		err.Started = StartedNo
	}
	if r.Pid == 0 && r.Status == StatusUnknown {
		err.Started = StartedUnknown
	}
	if err.Record = r; len(r.Survivors) > 0 {
		err.Message += fmt.Sprintf("; %d of its processes outlived SIGKILL", len(r.Survivors))
	}
	return err
}
