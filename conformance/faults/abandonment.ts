import type { Fault } from "./fault.ts";
import { after, before, replacing } from "./harness/edits.ts";

const ABSENCE_IS_OVER = {
  file: "owner.go",
  text: "// Under LEAVE, the children of a program that has ended are meant to run on.\n",
};
const OWNER_IS_SET = { file: "execution.go", text: "e.owner = newOwner(r)\n" };
const OWNERS_CALL_ENDS = { file: "owner.go", text: "e.owner.calls--\n" };
const FINAL_IS_SPARED = { file: "owner.go", text: "if e.final() {\n\t\treturn\n" };

/** Faults in telling whether the owner is still there. */
export const abandonmentFaults: Fault[] = [
  {
    name: "never abandons an Exec with an id",
    rule: "10.8",
    caughtBy: "abandon/exec-when-its-caller-leaves",
    edits: [
      before(
        ABSENCE_IS_OVER,
        `if e.result != nil && !e.generatedID {
          return
        }`,
      ),
    ],
  },
  {
    name: "ignores never_abandon in an Exec",
    rule: "10.8",
    caughtBy: "abandon/exec-outlives-its-caller",
    edits: [
      after(
        OWNER_IS_SET,
        `if exec != nil {
          e.owner.neverAbandon = false
        }`,
      ),
    ],
  },
  {
    name: "takes one caller of an Exec for all",
    rule: "10.8",
    caughtBy: "abandon/not-while-an-exec-waits",
    edits: [
      after(
        OWNERS_CALL_ENDS,
        `if e.result != nil {
          e.owner.calls = 0
        }`,
      ),
    ],
  },
  {
    name: "stops the children of an Exec that has been answered",
    rule: "10.8",
    caughtBy: "abandon/spares-what-has-ended",
    edits: [
      before(
        FINAL_IS_SPARED,
        `if e.final() && e.owner.abandoned() {
          e.stop(pb.StopCause_STOP_CAUSE_ABANDONED, e.grace)
        }`,
      ),
    ],
  },
  {
    name: "abandons an execution that has ended",
    rule: "10.8",
    caughtBy: "abandon/leaves-a-final-status",
    edits: [
      before(
        FINAL_IS_SPARED,
        `if e.final() && e.result == nil && e.owner.abandoned() {
          e.record.Cause = pb.StopCause_STOP_CAUSE_ABANDONED
        }`,
      ),
    ],
  },
  {
    name: "does not count an Ack as the owner's call",
    rule: "10.8",
    caughtBy: "abandon/counts-from-the-last-call",
    edits: [
      before(
        { file: "calls.go", text: "if err := cmp.Or(e.admitOwner(ctx, r.OwnerKey, r.OwnerEpoch), e.checkCursor" },
        `if cmp.Or(e.checkOwner(r.OwnerKey, r.OwnerEpoch), e.checkCursor(r.Cursor)) == nil {
          e.acknowledge(r.Cursor)
          return &pb.AckResponse{}, nil
        }`,
      ),
    ],
  },
  {
    name: "counts a write as present only when it arrives",
    rule: "10.8",
    caughtBy: "abandon/not-while-a-write-waits",
    edits: [
      replacing(
        { file: "write_input.go", text: "if err := e.admitOwner(ctx, r.OwnerKey" },
        `arrival, end := context.WithCancel(ctx)
        end()
        if err := e.admitOwner(arrival, r.OwnerKey`,
      ),
    ],
  },
  {
    name: "takes the end of a replaced stream for its owner leaving",
    rule: "10.8",
    caughtBy: "abandon/not-when-a-replaced-stream-ends",
    edits: [
      after(
        OWNERS_CALL_ENDS,
        `if e.result == nil {
          e.owner.calls = 0
        }`,
      ),
    ],
  },
  {
    name: "counts from the first time that its owner left",
    rule: "10.8",
    caughtBy: "abandon/counts-anew-after-a-return",
    edits: [
      before(
        { file: "owner.go", text: "if e.owner.abandonment != nil {\n" },
        `if e.owner.abandonment != nil {
          e.owner.leftAt = time.Time{}
          return
        }`,
      ),
    ],
  },
  {
    name: "counts a refused call as the owner's",
    rule: "10.8",
    caughtBy: "abandon/whatever-others-do",
    edits: [
      after(
        { file: "owner.go", text: "if err := e.checkOwner(key, epoch); err != nil {\n" },
        `e.owner.leftAt = time.Now()
        e.watchForAbandonment()`,
      ),
    ],
  },
  {
    name: "abandons a stream with an id at once",
    rule: "10.8",
    caughtBy: "abandon/not-at-once-with-an-id",
    edits: [
      after(
        OWNER_IS_SET,
        `if exec == nil && r.AbandonAfterMs == nil {
          e.owner.abandonAfter = 0
        }`,
      ),
    ],
  },
  {
    name: "abandons nothing whose program has exited",
    rule: "10.8",
    caughtBy: "abandon/while-a-child-holds-the-output",
    edits: [
      before(
        ABSENCE_IS_OVER,
        `if e.exited() {
          return
        }`,
      ),
    ],
  },
];
