import type { Fault } from "../fault.ts";
import { after, at, before } from "./insertions.ts";

/** Faults against section 5 of the specification: ending. */
export const endingFaults: Fault[] = [
  {
    name: "takes a suspension for an exit",
    rule: "5.3",
    caughtBy: "exit/suspension-is-no-exit",
    edits: [
      {
        file: "reaper.go",
        from: "unix.Wait4(-1, &status, unix.WNOHANG, &usage)",
        to: "unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED, &usage)",
      },
    ],
  },
  {
    name: "leaves stderr out of exit_cursor",
    rule: "5.4",
    caughtBy: "exit/both-streams-lie-before-the-exit",
    edits: [
      after(
        { file: "reaper.go", from: "e.record.ExitCursor = new(e.log.end())" },
        `if e.result != nil {
          *e.record.ExitCursor -= uint64(len(e.result.answer.Stderr))
        }`,
      ),
    ],
  },
  {
    name: "reports the CPU time of all its children",
    rule: "5.6",
    caughtBy: "exit/cpu-time",
    edits: [
      before({ file: "reaper.go", from: "e.record.Usage = &pb.Usage{" }, "unix.Getrusage(unix.RUSAGE_CHILDREN, usage)"),
    ],
  },
  {
    name: "counts wall time to the end of output",
    rule: "5.6",
    caughtBy: "exit/record-as-it-goes",
    edits: [
      before(
        { file: "execution.go", from: "e.input.close()" },
        `if e.record.Usage != nil {
          e.record.Usage.WallMs = float64(time.Since(e.startedAt)) / 1e6
        }`,
      ),
    ],
  },
  {
    name: "gives no env_names",
    rule: "5.6",
    caughtBy: "exit/record",
    edits: [
      before(
        { file: "execution.go", from: "e.record.Attached, e.record.OwnerEpoch = true, 1" },
        `if exec == nil {
          e.record.EnvNames = nil
        }`,
      ),
    ],
  },
  {
    name: "lets Cancel change a TIMED_OUT record",
    rule: "5.6",
    caughtBy: "exit/final-record-never-changes",
    edits: [
      before(
        { file: "calls.go", from: "grace := e.grace" },
        `if e.record.Status == pb.Status_STATUS_TIMED_OUT {
          e.record.Cause = pb.StopCause_STOP_CAUSE_CANCEL
        }`,
      ),
    ],
  },
  {
    name: "says succeeded for code 0 after a stop",
    rule: "5.13",
    caughtBy: "exit/only-success-succeeds",
    edits: [
      before({ file: "execution.go", from: "e.input.close()" }, "e.record.Succeeded = hasCode && exit.Code == 0"),
    ],
  },
  {
    name: "does not say succeeded while there are survivors",
    rule: "5.13",
    caughtBy: "exit/success-says-so",
    edits: [
      before(
        { file: "execution.go", from: "e.input.close()" },
        `if e.record.HasSurvivors {
          e.record.Succeeded = false
        }`,
      ),
    ],
  },
  {
    name: "waits for a silence after the exit",
    rule: "5.7",
    caughtBy: "children/printing-without-pause",
    edits: [
      before(
        { file: "execution.go", from: "// What is left in the pipes can pass" },
        `for seen := uint64(0); seen != e.log.end() && deadline.Err() == nil; {
          seen = e.log.end()
          e.awaitFor(context.Background(), time.Second, e.outputClosed)
        }`,
      ),
    ],
  },
  {
    name: "stops survivors at the deadline",
    rule: "5.7",
    caughtBy: "children/outlast-the-deadline",
    edits: [
      after(
        { file: "execution.go", from: "defer release()" },
        `if at, has := deadline.Deadline(); has {
          time.AfterFunc(time.Until(at), locked(func() { e.stop(pb.StopCause_STOP_CAUSE_TIMEOUT, 0) }))
        }`,
      ),
    ],
  },
  {
    name: "closes stderr at the end",
    rule: "5.7",
    caughtBy: "children/printing-after-the-end",
    edits: [
      {
        file: "output.go",
        from: "for !hungUp(pipe.fd) {",
        to: "for !hungUp(pipe.fd) && !(e.final() && pipe.stream == pb.OutputStream_OUTPUT_STREAM_STDERR) {",
      },
    ],
  },
  {
    name: "follows only stdout",
    rule: "5.8",
    caughtBy: "children/followed-on-each-stream",
    edits: [
      after(
        { file: "execution.go", from: "func (e *execution) awaitCommand(deadline context.Context) bool {" },
        `if e.afterExit == pb.AfterExit_AFTER_EXIT_FOLLOW {
          return e.await(deadline, func() bool { return e.stopped || e.exited() && e.pipes[0].closed })
        }`,
      ),
    ],
  },
  {
    name: "follows the tree, and not the output",
    rule: "5.8",
    caughtBy: "children/followed-only-to-end-of-file",
    edits: [
      after(
        { file: "execution.go", from: "func (e *execution) awaitCommand(deadline context.Context) bool {" },
        `if e.afterExit == pb.AfterExit_AFTER_EXIT_FOLLOW {
          return e.await(deadline, func() bool { return e.stopped || e.treeGone() })
        }`,
      ),
    ],
  },
  {
    name: "gives no grace under KILL",
    rule: "5.9",
    caughtBy: "children/killed-as-by-any-stop",
    edits: [after({ file: "execution.go", from: "if e.afterExit == pb.AfterExit_AFTER_EXIT_KILL {" }, "e.grace = 0")],
  },
  {
    name: "ignores after_exit in a Spawn",
    rule: "5.9",
    caughtBy: "children/killed-by-every-way",
    edits: [after(at.SPAWN, "r.AfterExit = 0")],
  },
  {
    name: "waits for no filter under KILL",
    rule: "5.12",
    caughtBy: "children/filter-in-every-setting",
    edits: [
      after(
        { file: "filters.go", from: "func (e *execution) awaitFilters(deadline context.Context) bool {" },
        `if e.afterExit == 3 {
          return true
        }`,
      ),
    ],
  },
  {
    name: "names a real-time signal",
    rule: "5.2",
    caughtBy: "exit/by-every-way",
    edits: [
      {
        file: "reaper.go",
        from: "unix.SignalName(status.Signal())",
        to: 'cmp.Or(unix.SignalName(status.Signal()), "SIGRTMAX")',
      },
      before({ file: "reaper.go", from: '"os"\n' }, '"cmp"'),
    ],
  },
  {
    name: "takes an orphan's exit for the program's",
    rule: "5.3",
    caughtBy: "exit/not-an-orphans",
    edits: [
      before(
        { file: "reaper.go", from: "if e := programs[pid]; e != nil {" },
        `if programs[pid] == nil && status.ExitStatus() == 7 {
          for leader := range programs {
            pid = leader
          }
        }`,
      ),
    ],
  },
  {
    name: "stops reading both streams when one closes",
    rule: "5.5",
    caughtBy: "exit/one-stream-closes-first",
    edits: [
      {
        file: "output.go",
        from: "for !hungUp(pipe.fd) {",
        to: "for !hungUp(pipe.fd) && !e.pipes[len(e.pipes)-1].closed {",
      },
    ],
  },
  {
    name: "takes the end of a stream's output for the end",
    rule: "5.5",
    caughtBy: "exit/active-after-closing-output",
    edits: [
      {
        file: "execution.go",
        from: "return e.stopped || e.exited() && e.outputClosed()",
        to: "return e.stopped || e.outputClosed()",
      },
    ],
  },
  {
    name: "shows only 100 arguments, and does not say so",
    rule: "5.6",
    caughtBy: "exit/many-arguments-in-a-record",
    edits: [
      before(
        { file: "execution.go", from: "e.record.Attached, e.record.OwnerEpoch = true, 1" },
        "e.record.Args = r.Args[:min(100, len(r.Args))]",
      ),
    ],
  },
  {
    name: "waits for the end of stderr under LEAVE",
    rule: "5.7",
    caughtBy: "children/holding-one-descriptor",
    edits: [
      before(
        { file: "execution.go", from: "// What is left in the pipes can pass" },
        "e.await(deadline, func() bool { return e.pipes[len(e.pipes)-1].closed })",
      ),
    ],
  },
  {
    name: "follows a stream that asks for LEAVE",
    rule: "5.7",
    caughtBy: "children/left-by-a-stream",
    edits: [
      {
        file: "calls.go",
        from: "cmp.Or(r.AfterExit, pb.AfterExit_AFTER_EXIT_FOLLOW)",
        to: "max(r.AfterExit, pb.AfterExit_AFTER_EXIT_FOLLOW)",
      },
    ],
  },
  {
    name: "moves finished_at when it stops survivors",
    rule: "5.10",
    caughtBy: "children/survivors-of-every-kind",
    edits: [
      before(
        { file: "stop.go", from: "e.killAt = time.Time{}" },
        `if e.final() {
          e.record.FinishedAt.Seconds++
        }`,
      ),
    ],
  },
  {
    name: "says has_survivors until a Cancel",
    rule: "5.10",
    caughtBy: "children/no-survivors",
    edits: [
      {
        file: "reaper.go",
        from: "if e.record.HasSurvivors {",
        to: "if e.record.HasSurvivors && (!e.final() || e.stopped) {",
      },
    ],
  },
];
