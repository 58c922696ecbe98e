import type { Fault } from "./fault.ts";
import { after, before, importing, replacing } from "./harness/edits.ts";

const WRITE_BEGINS = { file: "write_input.go", text: "epoch := e.record.OwnerEpoch\n" };
const WRITE_IS_CHECKED = { file: "write_input.go", text: "switch {\n\tcase !in.open:" };

/** Faults in writing, ending and closing input. */
export const inputFaults: Fault[] = [
  {
    name: "closes an Exec's input when its pipe stays full",
    rule: "9.2",
    caughtBy: "input/read-late-and-slowly",
    edits: [
      after(
        { file: "input.go", text: "var err error\n" },
        `if e.result != nil {
          in.pipe.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
        }`,
      ),
      importing("input.go", "time"),
    ],
  },
  {
    name: "takes no offset for offset 0",
    rule: "9.3",
    caughtBy: "input/appends",
    edits: [
      after(
        WRITE_BEGINS,
        `if r.Offset == nil && len(r.Data) > 0 {
          r.Offset = new(uint64(0))
        }`,
      ),
    ],
  },
  {
    name: "renews the credit only in large steps",
    rule: "9.4",
    caughtBy: "input/limit-stays-ahead",
    edits: [
      replacing(
        { file: "input.go", text: "return in.handed + inputCredit" },
        "return in.handed/(256*kib)*(256*kib) + 256*kib",
      ),
    ],
  },
  {
    name: "sends no event when the limit grows",
    rule: "9.9",
    caughtBy: "input/events-renew-the-credit",
    edits: [replacing({ file: "stream.go", text: "told.Limit != now.Limit ||" }, "")],
  },
  {
    name: "takes a wait of 0 for the default",
    rule: "9.4",
    caughtBy: "input/wait-runs-out",
    edits: [
      after(
        WRITE_BEGINS,
        `if r.GetWaitMs() == 0 {
          r.WaitMs = nil
        }`,
      ),
    ],
  },
  {
    name: "does not wait by default",
    rule: "9.4",
    caughtBy: "input/wait-ends-when-the-program-reads",
    edits: [after(WRITE_BEGINS, "r.WaitMs = new(r.GetWaitMs())")],
  },
  {
    name: "leaves a write waiting when the input closes",
    rule: "9.6",
    caughtBy: "input/wait-ends-with-the-program",
    edits: [
      before(
        WRITE_IS_CHECKED,
        `if in.closed && in.offset == in.limit() {
          return false, nil
        }`,
      ),
    ],
  },
  {
    name: "ends the input when a write is given up",
    rule: "9.3",
    caughtBy: "input/waiting-write-is-given-up",
    edits: [
      before(
        { file: "write_input.go", text: "return &pb.WriteInputResponse{" },
        `if ctx.Err() != nil {
          e.input.ended = true
        }`,
      ),
    ],
  },
  {
    name: "appends the whole of a write again after a wait",
    rule: "9.3",
    caughtBy: "input/append-that-must-wait",
    edits: [
      before(
        { file: "write_input.go", text: "r.Data = fresh[taken:]\n" },
        `if r.Offset == nil && int(taken) < len(fresh) {
          if taken > 0 {
            e.notify()
          }
          return false, nil
        }`,
      ),
    ],
  },
  {
    name: "refuses old bytes after the end",
    rule: "9.5",
    caughtBy: "input/after-its-end",
    edits: [
      before(
        WRITE_IS_CHECKED,
        `if in.ended && !r.Eof {
          return false, e.fail(pb.ErrorCode_ERROR_CODE_INVALID_STATE, "its input has ended")
        }`,
      ),
    ],
  },
  {
    name: "ignores the eof of a write with nothing new",
    rule: "9.5",
    caughtBy: "input/end-with-nothing-new",
    edits: [
      after(
        { file: "write_input.go", text: "fresh := r.Data[min(total, in.offset)-offset:]\n" },
        `if len(fresh) == 0 && len(r.Data) > 0 {
          return true, nil
        }`,
      ),
    ],
  },
  {
    name: "ends the input at a stale eof",
    rule: "9.10",
    caughtBy: "input/end-at-a-stale-offset",
    edits: [
      before(
        WRITE_IS_CHECKED,
        `if r.Eof && total < in.offset {
          in.ended = true
          e.notify()
          return true, nil
        }`,
      ),
    ],
  },
  {
    name: "refuses a repeated end after the exit",
    rule: "9.5",
    caughtBy: "input/end-repeated-after-the-exit",
    edits: [
      before(
        WRITE_IS_CHECKED,
        `if in.ended && e.final() {
          return false, e.fail(pb.ErrorCode_ERROR_CODE_INVALID_STATE, "its input has ended")
        }`,
      ),
    ],
  },
  {
    name: "leaves the input open for survivors",
    rule: "9.6",
    caughtBy: "input/closed-with-the-final-status",
    edits: [
      after(
        { file: "execution.go", text: "running--\n" },
        `if e.record.HasSurvivors {
          e.input.closed = false
        }`,
      ),
    ],
  },
  {
    name: "closes the input at the exit",
    rule: "9.11",
    caughtBy: "input/passed-on-to-a-child",
    edits: [after({ file: "reaper.go", text: "e.tree.leader = 0\n" }, "e.input.close()")],
  },
  {
    name: "waits until an Exec's input is written",
    rule: "9.6",
    caughtBy: "input/unread-and-held-by-a-child",
    edits: [
      after(
        { file: "execution.go", text: "e.awaitFor(context.Background(), linger, e.outputClosed)\n" },
        "e.await(context.Background(), func() bool { return e.result == nil || e.stopped || len(e.input.queue) == 0 })",
      ),
    ],
  },
  {
    name: "stops an Exec whose input is refused",
    rule: "9.6",
    caughtBy: "input/refused-while-the-program-runs-on",
    edits: [
      before(
        { file: "input.go", text: "if err != nil || in.closed {\n" },
        `if err != nil && e.result != nil && !e.exited() {
          e.stop(pb.StopCause_STOP_CAUSE_CANCEL, e.grace)
        }`,
      ),
    ],
  },
  {
    name: "checks the offset of a write that it drops",
    rule: "9.12",
    caughtBy: "input/writes-under-way-at-its-close",
    edits: [replacing({ file: "write_input.go", text: "(!in.closed || in.ended)" }, "true")],
  },
];
