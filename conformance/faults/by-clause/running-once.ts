import type { Fault } from "../fault.ts";
import { after, at, before } from "./insertions.ts";

/** Faults against section 4 of the specification: running once. */
export const runningOnceFaults: Fault[] = [
  {
    name: "takes ids in any case for one",
    rule: "4.1",
    caughtBy: "once/ids-that-look-alike",
    edits: [
      after(at.EXEC, "exec.Id = strings.ToLower(exec.Id)"),
      after({ file: "exec.go", from: '"context"' }, '"strings"'),
    ],
  },
  {
    name: "compares arguments joined by spaces",
    rule: "4.3",
    caughtBy: "once/commands-that-look-alike",
    edits: [
      after(
        at.FINGERPRINT,
        'return sha256.Sum256(fmt.Appendf(nil, "%t %q %v %q %v %t %v %v", exec != nil, r.Command, r.Args, r.Cwd, fmt.Sprintf("%q", r.Env), r.MergeStderr, exec.GetStdin(), ""))',
      ),
    ],
  },
  {
    name: "compares only whether there are variables",
    rule: "4.3",
    caughtBy: "once/commands-that-look-alike",
    edits: [
      after(
        at.FINGERPRINT,
        'return sha256.Sum256(fmt.Appendf(nil, "%t %q %v %q %v %t %v %v", exec != nil, r.Command, fmt.Sprintf("%q", r.Args), r.Cwd, fmt.Sprint(len(r.Env) > 0), r.MergeStderr, exec.GetStdin(), ""))',
      ),
    ],
  },
  {
    name: "compares only the length of input",
    rule: "4.3",
    caughtBy: "once/commands-that-look-alike",
    edits: [
      after(
        at.FINGERPRINT,
        'return sha256.Sum256(fmt.Appendf(nil, "%t %q %v %q %v %t %v %v", exec != nil, r.Command, fmt.Sprintf("%q", r.Args), r.Cwd, fmt.Sprintf("%q", r.Env), r.MergeStderr, len(exec.GetStdin()), ""))',
      ),
    ],
  },
  {
    name: "counts the grace as a part of the command",
    rule: "4.3",
    caughtBy: "once/same-command-with-other-options",
    edits: [
      after(
        at.FINGERPRINT,
        'return sha256.Sum256(fmt.Appendf(nil, "%t %q %v %q %v %t %v %v", exec != nil, r.Command, fmt.Sprintf("%q", r.Args), r.Cwd, fmt.Sprintf("%q", r.Env), r.MergeStderr, exec.GetStdin(), r.GetKillGraceMs()))',
      ),
    ],
  },
  {
    name: "counts open_stdin as a part of the command",
    rule: "4.3",
    caughtBy: "once/same-command-by-another-call",
    edits: [
      after(
        at.FINGERPRINT,
        'return sha256.Sum256(fmt.Appendf(nil, "%t %q %v %q %v %t %v %v", exec != nil, r.Command, fmt.Sprintf("%q", r.Args), r.Cwd, fmt.Sprintf("%q", r.Env), r.MergeStderr, exec.GetStdin(), r.OpenStdin))',
      ),
    ],
  },
  {
    name: "answers another command with the first one's failure",
    rule: "4.3",
    caughtBy: "once/another-command-in-any-state",
    edits: [
      before(
        { file: "registry.go", from: "switch {\n\tcase e.barred:" },
        `if e.record.Failure != nil {
          command = e.command
        }`,
      ),
    ],
  },
  {
    name: "forgets a failed Spawn",
    rule: "4.2",
    caughtBy: "once/repeated-failure",
    edits: [
      before(
        { file: "registry.go", from: "return nil, fail(e.record.Failure.Detail" },
        `if exec == nil {
          delete(executions, request.Id)
        }`,
      ),
    ],
  },
  {
    name: "hands an Exec's output over only once",
    rule: "4.2",
    caughtBy: "once/repeat-after-every-ending",
    edits: [
      before(
        { file: "exec.go", from: "return e.result.answer, nil" },
        `if e.record.Cause != 0 {
          first := e.result.answer
          e.result.answer = &pb.ExecResponse{Record: first.Record}
          return first, nil
        }`,
      ),
    ],
  },
  {
    name: "stops an Exec when one of its callers leaves",
    rule: "4.2",
    caughtBy: "once/joining-a-running-exec",
    edits: [
      before({ file: "exec.go", from: "return nil, e.callOver()" }, "e.stop(pb.StopCause_STOP_CAUSE_ABANDONED, 0)"),
    ],
  },
  {
    name: "bars no id under no_wait",
    rule: "4.5",
    caughtBy: "once/cancel-before-start",
    edits: [
      after(
        { file: "calls.go", from: "e = bar(r.Id)" },
        `if r.NoWait {
          delete(executions, r.Id)
        }`,
      ),
    ],
  },
  {
    name: "ignores the instance of a Spawn",
    rule: "4.6",
    caughtBy: "once/another-instance",
    edits: [after(at.SPAWN, 'r.InstanceId = ""')],
  },
  {
    name: "ignores the instance of an Ack",
    rule: "4.6",
    caughtBy: "once/other-calls-under-another-instance",
    edits: [after(at.ACK, 'r.InstanceId = ""')],
  },
  {
    name: "gives a cursor a sign",
    rule: "4.8",
    caughtBy: "once/beyond-what-was-seen",
    edits: [
      after(
        at.ACK,
        `if r.Cursor == 1<<63 {
          r.Cursor = 0
        }`,
      ),
    ],
  },
  {
    name: "forgets a cancelled id with its record",
    rule: "4.7",
    caughtBy: "limits/max-finished",
    edits: [
      after(
        { file: "retention.go", from: "expired[id] = e.started()" },
        `if e.barred {
          delete(expired, id)
        }`,
      ),
    ],
  },
  {
    name: "forgets a failed start's id with its record",
    rule: "4.7",
    caughtBy: "remembering/ids-outlast-their-records",
    edits: [
      after(
        { file: "retention.go", from: "expired[id] = e.started()" },
        `if e.record.Failure != nil {
          delete(expired, id)
        }`,
      ),
    ],
  },
  {
    name: "lets go of its lock between looking for an id and taking it",
    rule: "4.2",
    caughtBy: "once/races-at-the-very-start",
    edits: [
      before(
        { file: "registry.go", from: "e = newExecution(request.Id)" },
        "unlocked(func() { time.Sleep(20 * time.Millisecond) })",
      ),
      after({ file: "registry.go", from: '"sync"' }, '"time"'),
    ],
  },
  {
    name: "checks cwd before it looks for the id",
    rule: "4.2",
    caughtBy: "once/repeat-after-the-program-is-gone",
    edits: [
      before(
        { file: "registry.go", from: "command := fingerprint(request, exec)" },
        `if _, err := os.Stat(request.Cwd); err != nil {
          return nil, fail(startFailure(request, pb.StartStep_START_STEP_CWD, request.Cwd, err).Detail, "no cwd")
        }`,
      ),
      after({ file: "registry.go", from: '"fmt"' }, '"os"'),
    ],
  },
  {
    name: "uses up the id of a malformed start",
    rule: "4.4",
    caughtBy: "once/refusal-leaves-the-id",
    edits: [
      after(
        at.VALIDATE_START,
        `if r.TimeoutMs != nil && *r.TimeoutMs == 0 {
          expired[r.Id] = pb.Started_STARTED_NO
        }`,
      ),
    ],
  },
  {
    name: "keeps nothing of an Exec with no id",
    rule: "4.7",
    caughtBy: "once/made-up-id-is-used",
    edits: [
      before(
        { file: "exec.go", from: "e.endingSent(ctx)" },
        `if exec.Id == "" {
          delete(executions, e.record.Id)
        }`,
      ),
    ],
  },
  {
    name: "runs a start that resumes from a cursor",
    rule: "4.8",
    caughtBy: "once/resumed-start-that-was-never-seen",
    edits: [{ file: "stream.go", from: "cursor > 0 && executions[start.Id] == nil", to: "false" }],
  },
];
