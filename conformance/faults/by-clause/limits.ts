import type { Fault } from "../fault.ts";
import { after, at, before } from "./insertions.ts";

/** Faults against section 14 of the specification: limits. */
export const limitFaults: Fault[] = [
  {
    name: "ignores resource limits in a Spawn",
    rule: "14.5",
    caughtBy: "capabilities/limits-pids",
    edits: [after(at.SPAWN, "r.Limits = nil")],
  },
  {
    name: "checks no timeout limit in a Spawn",
    rule: "14.1",
    caughtBy: "limits/max-timeout-ms",
    edits: [
      after(
        at.SPAWN,
        `if r.GetTimeoutMs() > limits.MaxTimeoutMs {
          r.TimeoutMs = &limits.MaxTimeoutMs
        }`,
      ),
    ],
  },
  {
    name: "keeps max_output_bytes in 32 bits",
    rule: "14.1",
    caughtBy: "limits/max-exec-output-bytes",
    edits: [
      after(
        at.EXEC,
        `if exec.MaxOutputBytes != nil {
          *exec.MaxOutputBytes &= 1<<32 - 1
        }`,
      ),
    ],
  },
  {
    name: "takes any grace in a Cancel",
    rule: "14.1",
    caughtBy: "limits/grace-of-a-cancel",
    edits: [
      after(
        at.CANCEL,
        `if r.GetKillGraceMs() > limits.MaxKillGraceMs {
          r.KillGraceMs = nil
        }`,
      ),
    ],
  },
  {
    name: "keeps the place of a failed start",
    rule: "14.2",
    caughtBy: "limits/max-running",
    edits: [after({ file: "execution.go", from: "e.finish(pb.Status_STATUS_FAILED)" }, "running++")],
  },
  {
    name: "refuses a repeat when it is full",
    rule: "14.2",
    caughtBy: "limits/max-running-at-once",
    edits: [
      before(
        { file: "registry.go", from: "e := executions[request.Id]" },
        `if err := checkRoom(request.Id); err != nil {
          return nil, err
        }`,
      ),
    ],
  },
  {
    name: "keeps unread records without a bound",
    rule: "14.3",
    caughtBy: "limits/max-finished-all-unread",
    edits: [after({ file: "retention.go", from: "func countPinned() (count int) {" }, "return 0")],
  },
  {
    name: "refuses a message at the limit",
    rule: "14.4",
    caughtBy: "limits/max-message-bytes",
    edits: [
      before(
        { file: "server.go", from: "// Compressing output costs" },
        "maxMessage = connect.WithReadMaxBytes(int(limits.MaxMessageBytes) - 1)",
      ),
    ],
  },
  {
    name: "puts no limit on the length of command",
    rule: "14.1",
    caughtBy: "limits/what-else-counts",
    edits: [
      { file: "validate.go", from: 'atMost(len(r.Command), "command", "max_arg_bytes", limits.MaxArgBytes),', to: "" },
    ],
  },
  {
    name: "puts no limit on WriteInput's wait",
    rule: "14.1",
    caughtBy: "limits/max-wait-ms",
    edits: [
      { file: "write_input.go", from: 'atMost(r.GetWaitMs(), "wait_ms", "max_wait_ms", limits.MaxWaitMs),', to: "" },
    ],
  },
];
