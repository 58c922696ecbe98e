import type { Fault } from "./fault.ts";
import { after, before } from "./harness/edits.ts";

const DEADLINE_IS_WATCHED = { file: "execution.go", text: "if !e.awaitCommand(deadline) {" };
const DEADLINE_STOPS = { file: "execution.go", text: "e.stop(pb.StopCause_STOP_CAUSE_TIMEOUT, e.grace)\n" };
const PROGRAM_RUNS = { file: "execution.go", text: "e.record.Status = pb.Status_STATUS_RUNNING\n" };
const STREAM_BEGINS = {
  file: "stream.go",
  text: "acknowledges := isOwner && r.AckMode != pb.AckMode_ACK_MODE_MANUAL\n",
};
const STOP_BEGINS = { file: "stop.go", text: "e.stopped = true\n" };

/** Faults in when a deadline stops an execution. */
export const deadlineFaults: Fault[] = [
  {
    name: "watches the deadline only once the input is written",
    rule: "6.3",
    caughtBy: "timeout/with-input-unread",
    edits: [
      before(
        DEADLINE_IS_WATCHED,
        "e.await(context.Background(), func() bool { return e.result == nil || len(e.input.queue) == 0 || e.stopped || e.exited() })",
      ),
    ],
  },
  {
    name: "drops the deadline when output closes",
    rule: "6.3",
    caughtBy: "timeout/after-output-was-closed",
    edits: [
      before(
        DEADLINE_IS_WATCHED,
        `if e.await(deadline, func() bool { return e.outputClosed() || e.exited() || e.stopped }) {
          deadline = context.Background()
        }`,
      ),
    ],
  },
  {
    name: "puts the deadline off while output comes",
    rule: "6.3",
    caughtBy: "timeout/of-a-busy-program",
    edits: [
      before(
        DEADLINE_STOPS,
        `for seen := uint64(0); e.log.end() > seen && !e.stopped; {
          seen = e.log.end()
          e.awaitFor(context.Background(), time.Second, func() bool { return e.stopped })
        }`,
      ),
    ],
  },
  {
    name: "misses the deadline at a full window",
    rule: "6.3",
    caughtBy: "timeout/with-no-reader",
    edits: [before(DEADLINE_STOPS, "e.await(context.Background(), func() bool { return e.room() > 0 || e.stopped })")],
  },
  {
    name: "puts the deadline off while its owner calls",
    rule: "6.3",
    caughtBy: "timeout/is-not-renewed-by-calls",
    edits: [
      before(
        DEADLINE_STOPS,
        `for e.result == nil && time.Since(e.owner.leftAt) < time.Second && !e.stopped {
          e.awaitFor(context.Background(), time.Second, func() bool { return e.stopped })
        }`,
      ),
    ],
  },
  {
    name: "keeps the deadline only while a call waits",
    rule: "6.3",
    caughtBy: "timeout/after-its-caller-has-left",
    edits: [
      before(DEADLINE_STOPS, "e.await(context.Background(), func() bool { return e.owner.calls > 0 || e.stopped })"),
    ],
  },
  {
    name: "leaves the timer running after the end",
    rule: "6.3",
    caughtBy: "timeout/spares-what-ended-in-time",
    edits: [
      after(
        PROGRAM_RUNS,
        `if r.TimeoutMs != nil {
          time.AfterFunc(milliseconds(*r.TimeoutMs), locked(func() { e.stop(pb.StopCause_STOP_CAUSE_TIMEOUT, e.grace) }))
        }`,
      ),
    ],
  },
  {
    name: "counts the timeout in 32 bits of nanoseconds",
    rule: "6.3",
    caughtBy: "timeout/longest",
    edits: [
      after(
        PROGRAM_RUNS,
        `if r.TimeoutMs != nil {
          r.TimeoutMs = new(*r.TimeoutMs * 1e6 / 1e6)
        }`,
      ),
    ],
  },
  {
    name: "ignores no_timeout in a stream",
    rule: "6.3",
    caughtBy: "timeout/none-for-a-stream",
    edits: [
      after(
        PROGRAM_RUNS,
        `if exec == nil {
          r.NoTimeout = false
        }`,
      ),
    ],
  },
  {
    name: "takes a stream's deadline for the execution's",
    rule: "6.6",
    caughtBy: "timeout/is-not-a-streams-deadline",
    edits: [
      after(
        STREAM_BEGINS,
        `if _, has := ctx.Deadline(); has {
          defer e.stop(pb.StopCause_STOP_CAUSE_TIMEOUT, e.grace)
        }`,
      ),
    ],
  },
  {
    name: "lets an overflow replace the first cause",
    rule: "6.3",
    caughtBy: "timeout/stands-against-an-overflow",
    edits: [
      after(
        STOP_BEGINS,
        `if !e.final() && cause == pb.StopCause_STOP_CAUSE_OUTPUT_LIMIT {
          e.record.Cause = cause
        }`,
      ),
    ],
  },
];
