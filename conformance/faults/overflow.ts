import type { Fault } from "./fault.ts";
import { after, before, importing } from "./harness/edits.ts";

const EXEC_ARRIVES = { file: "exec.go", text: "request := asSpawn(exec)\n" };

/** Faults at the limit of an Exec's output. */
export const overflowFaults: Fault[] = [
  {
    name: "does not stop for an overflow on stderr",
    rule: "8.13",
    caughtBy: "overflow/on-stderr",
    edits: [
      before(
        { file: "exec.go", text: "e.stop(pb.StopCause_STOP_CAUSE_OUTPUT_LIMIT, e.grace)\n" },
        `if kept == &answer.Stderr && !e.exited() {
          return
        }`,
      ),
    ],
  },
  {
    name: "stops a running program that has only reached the limit",
    rule: "8.13",
    caughtBy: "overflow/by-one-byte-of-a-running-program",
    edits: [
      after(
        { file: "exec.go", text: "e.result.room -= fits\n" },
        `if e.result.room == 0 {
          time.AfterFunc(20*time.Millisecond, locked(func() { e.stop(pb.StopCause_STOP_CAUSE_OUTPUT_LIMIT, e.grace) }))
        }`,
      ),
      importing("exec.go", "time"),
    ],
  },
  {
    name: "takes an output limit of 0 for none",
    rule: "8.13",
    caughtBy: "overflow/limit-of-zero",
    edits: [
      after(
        EXEC_ARRIVES,
        `if exec.GetMaxOutputBytes() == 0 {
          exec.MaxOutputBytes = nil
        }`,
      ),
    ],
  },
  {
    name: "never raises the output limit",
    rule: "8.13",
    caughtBy: "overflow/default-and-largest-limit",
    edits: [
      after(
        EXEC_ARRIVES,
        `if exec.GetMaxOutputBytes() > uint64(limits.ExecOutputBytes) {
          exec.MaxOutputBytes = nil
        }`,
      ),
    ],
  },
  {
    name: "calls exit code 0 a success after an overflow",
    rule: "8.13",
    caughtBy: "overflow/is-never-success",
    edits: [
      before(
        { file: "execution.go", text: "e.input.close()\n\tif e.textFile" },
        `if hasCode && exit.Code == 0 && e.record.Cause == pb.StopCause_STOP_CAUSE_OUTPUT_LIMIT {
          e.record.Succeeded = true
        }`,
      ),
    ],
  },
  {
    name: "lets the deadline replace an overflow as the cause",
    rule: "8.13",
    caughtBy: "overflow/stands-against-the-deadline",
    edits: [
      after(
        { file: "execution.go", text: "e.record.OutputLeftOpen = !e.outputClosed()\n" },
        `if deadline.Err() != nil {
          e.record.Cause = pb.StopCause_STOP_CAUSE_TIMEOUT
        }`,
      ),
    ],
  },
  {
    name: "counts only what it kept",
    rule: "8.18",
    caughtBy: "overflow/counts-every-byte",
    edits: [
      before(
        { file: "exec.go", text: "return e.result.answer, nil\n" },
        "e.result.answer.Record.OutputBytes = uint64(len(e.result.answer.Stdout) + len(e.result.answer.Stderr))",
      ),
    ],
  },
];
