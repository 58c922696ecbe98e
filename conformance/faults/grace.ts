import type { Fault } from "./fault.ts";
import { after, before } from "./harness/edits.ts";

const OWNER_IS_SET = { file: "execution.go", text: "e.owner = newOwner(r)\n" };
const CANCEL_STOPS = { file: "calls.go", text: "e.stop(pb.StopCause_STOP_CAUSE_CANCEL, grace)\n" };
const STOP_BEGINS = { file: "stop.go", text: "e.stopped = true\n" };

/** Faults in the grace of a stop, and in Cancel. */
export const graceFaults: Fault[] = [
  {
    name: "has no grace by default",
    rule: "6.1",
    caughtBy: "grace/default",
    edits: [after(OWNER_IS_SET, "e.grace = milliseconds(r.GetKillGraceMs())")],
  },
  {
    name: "takes a start's grace of 0 for the default",
    rule: "6.1",
    caughtBy: "grace/zero-is-not-the-default",
    edits: [
      after(
        OWNER_IS_SET,
        `if e.grace == 0 {
          e.grace = milliseconds(limits.KillGraceMs)
        }`,
      ),
    ],
  },
  {
    name: "takes a Cancel's grace of 0 for the default",
    rule: "6.1",
    caughtBy: "grace/zero-in-a-cancel",
    edits: [
      before(
        CANCEL_STOPS,
        `if grace == 0 {
          grace = milliseconds(limits.KillGraceMs)
        }`,
      ),
    ],
  },
  {
    name: "ignores the start's grace in Cancel",
    rule: "6.1",
    caughtBy: "grace/longer-than-the-default",
    edits: [
      before(
        CANCEL_STOPS,
        `if r.KillGraceMs == nil {
          grace = milliseconds(limits.KillGraceMs)
        }`,
      ),
    ],
  },
  {
    name: "lets a later Cancel put SIGKILL off",
    rule: "6.5",
    caughtBy: "grace/shortened-but-never-extended",
    edits: [
      after(
        { file: "stop.go", text: "killAt := time.Now().Add(grace)\n" },
        `if e.stopping() {
          e.killAt = killAt
        }`,
      ),
    ],
  },
  {
    name: "begins the grace again each time that the owner leaves",
    rule: "6.5",
    caughtBy: "grace/not-renewed-by-the-owner",
    edits: [
      after(
        { file: "stop.go", text: "killAt := time.Now().Add(grace)\n" },
        `if e.stopping() && cause == pb.StopCause_STOP_CAUSE_ABANDONED {
          e.killAt = killAt
        }`,
      ),
    ],
  },
  {
    name: "kills at once when the caller of Cancel leaves",
    rule: "6.1",
    caughtBy: "grace/outlasts-the-cancel-call",
    edits: [
      after(
        CANCEL_STOPS,
        `if !r.NoWait {
          defer e.stop(pb.StopCause_STOP_CAUSE_CANCEL, 0)
        }`,
      ),
    ],
  },
  {
    name: "answers Cancel when the program has exited",
    rule: "6.1",
    caughtBy: "grace/lasts-while-a-child-lives",
    edits: [
      after(
        CANCEL_STOPS,
        `if !r.NoWait && e.await(ctx, func() bool { return e.exited() || e.final() }) {
          e.awaitFor(ctx, milliseconds(100), e.settled)
          r.NoWait = true
        }`,
      ),
    ],
  },
  {
    name: "closes the input at a stop",
    rule: "11.1",
    caughtBy: "grace/input-and-signals-still-arrive",
    edits: [
      after(
        STOP_BEGINS,
        `if !e.final() {
          e.input.close()
        }`,
      ),
    ],
  },
  {
    name: "lets an abandonment replace the first cause",
    rule: "6.5",
    caughtBy: "cancel/stands-against-later-causes",
    edits: [
      after(
        STOP_BEGINS,
        `if !e.final() && cause == pb.StopCause_STOP_CAUSE_ABANDONED {
          e.record.Cause = cause
        }`,
      ),
    ],
  },
  {
    name: "does not cancel once the program has exited",
    rule: "6.4",
    caughtBy: "cancel/after-the-exit-while-output-is-open",
    edits: [
      before(
        CANCEL_STOPS,
        `if e.exited() && !e.final() {
          return &pb.CancelResponse{Record: e.snapshot()}, nil
        }`,
      ),
    ],
  },
  {
    name: "says EXITED for a command that is cancelled while its filter is still at work",
    rule: "6.7",
    caughtBy: "children/filter-cancelled",
    edits: [{ file: "stop.go", from: "!e.awaitsFilter && ", to: "" }],
  },
  {
    name: "says CANCELLED whatever came first",
    rule: "6.4",
    caughtBy: "cancel/racing-the-exit",
    edits: [
      before(
        { file: "calls.go", text: "return &pb.CancelResponse{Record: e.snapshot()}, nil\n}" },
        `if e.final() {
          record := e.snapshot()
          record.Status, record.Exit = pb.Status_STATUS_CANCELLED, nil
          return &pb.CancelResponse{Record: record}, nil
        }`,
      ),
    ],
  },
  {
    name: "kills survivors with no grace",
    rule: "6.1",
    caughtBy: "cancel/gives-survivors-their-grace",
    edits: [
      before(
        { file: "stop.go", text: "signalled := e.tree.signal(unix.SIGTERM, true)" },
        `if e.final() {
          e.tree.signal(unix.SIGKILL, true)
        }`,
      ),
    ],
  },
];
