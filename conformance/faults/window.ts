import type { Fault } from "./fault.ts";
import { after, before, replacing } from "./harness/edits.ts";

const PUMP_READS = { file: "output.go", text: "e.read(pipe, e.room())\n" };
const STREAM_BEGINS = {
  file: "stream.go",
  text: "acknowledges := isOwner && r.AckMode != pb.AckMode_ACK_MODE_MANUAL\n",
};
const INPUT_IS_SET = { file: "execution.go", text: "e.input = input{open:" };

/** Faults in the window of unacknowledged output, and in history. */
export const windowFaults: Fault[] = [
  {
    name: "has no window for stderr",
    rule: "8.5",
    caughtBy: "window/holds-stderr",
    edits: [
      before(
        PUMP_READS,
        `if pipe.stream == pb.OutputStream_OUTPUT_STREAM_STDERR {
          e.read(pipe, 1<<20)
          unlocked(func() { time.Sleep(time.Millisecond) })
          continue
        }`,
      ),
    ],
  },
  {
    name: "has no window after the first Ack",
    rule: "8.5",
    caughtBy: "window/opens-by-what-is-acknowledged",
    edits: [
      before(
        PUMP_READS,
        `if e.log.acknowledged > 0 {
          e.read(pipe, 1<<20)
          unlocked(func() { time.Sleep(time.Millisecond) })
          continue
        }`,
      ),
    ],
  },
  {
    name: "has no window while its owner has no stream",
    rule: "8.5",
    caughtBy: "window/holds-while-the-owner-is-away",
    edits: [
      before(
        PUMP_READS,
        `if e.owner.endStream != nil && e.owner.calls == 0 {
          e.read(pipe, 1<<20)
          unlocked(func() { time.Sleep(time.Millisecond) })
          continue
        }`,
      ),
    ],
  },
  {
    name: "has no window after a takeover",
    rule: "8.5",
    caughtBy: "window/holds-for-a-new-owner",
    edits: [
      before(
        PUMP_READS,
        `if e.record.OwnerEpoch > 1 {
          e.read(pipe, 1<<20)
          unlocked(func() { time.Sleep(time.Millisecond) })
          continue
        }`,
      ),
    ],
  },
  {
    name: "acknowledges what it has not sent",
    rule: "8.5",
    caughtBy: "window/holds-a-stream-that-is-not-read",
    edits: [
      after(
        STREAM_BEGINS,
        `if acknowledges {
          go locked(func() {
            e.await(ctx, func() bool {
              if e.log.acknowledged < e.log.own.end() {
                e.log.retain = 1 << 30
                e.acknowledge(e.log.end())
              }
              return false
            })
          })()
        }`,
      ),
    ],
  },
  {
    name: "refuses a redial while the first stream is stalled",
    rule: "8.7",
    caughtBy: "window/stalled-stream-is-replaced",
    edits: [
      before(
        { file: "stream.go", text: "e.countOwnerPresent(ctx)\n" },
        "e.await(ctx, func() bool { return !(e.owner.calls > 0 && e.room() <= 0) })",
      ),
    ],
  },
  {
    name: "waits for a slow observer",
    rule: "8.12",
    caughtBy: "window/ignores-a-stalled-observer",
    edits: [
      before(
        { file: "stream.go", text: "if unlocked(func() { err = stream.Send(event) }); err != nil {" },
        `if !isOwner {
          e.sending++
        }`,
      ),
      before(
        { file: "stream.go", text: "if acknowledges && ctx.Err() == nil {" },
        `if !isOwner {
          e.sending--
          e.notify()
        }`,
      ),
      after({ file: "execution.go", text: "awaitsFilter bool\n" }, "sending int"),
      before(
        { file: "output.go", text: "return int(limits.WindowBytes) - int(" },
        `if e.sending > 0 {
          return 0
        }`,
      ),
    ],
  },
  {
    name: "takes the end event for an Ack",
    rule: "8.5",
    caughtBy: "window/keeps-what-was-only-sent",
    edits: [after({ file: "stream.go", text: "e.endingSent(ctx)\n" }, "e.acknowledge(reader.cursor)")],
  },
  {
    name: "ignores a new owner's cursor",
    rule: "8.6",
    caughtBy: "window/who-acknowledges",
    edits: [replacing({ file: "stream.go", text: "e.acknowledge(r.Cursor)\n" }, "")],
  },
  {
    name: "leaves stdout in its pipe at the exit",
    rule: "8.17",
    caughtBy: "window/full-of-stdout-at-the-exit",
    edits: [
      before(
        { file: "output.go", text: "if !pipe.closed {\n" },
        `if pipe.stream == 1 && e.room() <= 0 && !e.exited() {
          continue
        }`,
      ),
    ],
  },
  {
    name: "drops what stdout holds when it closes at a full window",
    rule: "8.17",
    caughtBy: "window/full-of-stdout-at-its-close",
    edits: [
      before(
        { file: "output.go", text: "e.read(pipe, unread(pipe.fd))\n\tunix.Close" },
        `if pipe.stream == 1 && e.room() <= 0 && e.exited() {
          unix.Read(pipe.fd, make([]byte, 1<<20))
        }`,
      ),
    ],
  },
  {
    name: "leaves stderr in its pipe at the exit",
    rule: "8.17",
    caughtBy: "window/full-of-stderr-at-the-exit",
    edits: [
      before(
        { file: "output.go", text: "if !pipe.closed {\n" },
        `if pipe.stream == 2 && e.room() <= 0 && !e.exited() {
          continue
        }`,
      ),
    ],
  },
  {
    name: "drops what stderr holds when it closes at a full window",
    rule: "8.17",
    caughtBy: "window/full-of-stderr-at-its-close",
    edits: [
      before(
        { file: "output.go", text: "e.read(pipe, unread(pipe.fd))\n\tunix.Close" },
        `if pipe.stream == 2 && e.room() <= 0 && e.exited() {
          unix.Read(pipe.fd, make([]byte, 1<<20))
        }`,
      ),
    ],
  },
  {
    name: "keeps half of the history asked for",
    rule: "8.11",
    caughtBy: "history/keeps-the-newest",
    edits: [before(INPUT_IS_SET, "e.log.retain /= 2")],
  },
  {
    name: "keeps all history for a retain_bytes of 0",
    rule: "8.19",
    caughtBy: "history/drops-the-rest",
    edits: [
      before(
        INPUT_IS_SET,
        `if e.log.retain == 0 {
          e.log.retain = 1 << 30
        }`,
      ),
    ],
  },
  {
    name: "keeps no history for a start with no id",
    rule: "8.11",
    caughtBy: "history/defaults",
    edits: [
      before(
        INPUT_IS_SET,
        `if r.GeneratedId {
          e.log.retain = 0
        }`,
      ),
    ],
  },
  {
    name: "has a window for each stream",
    rule: "8.20",
    caughtBy: "window/is-one-for-both-streams",
    edits: [
      before(
        PUMP_READS,
        `if pipe.stream == pb.OutputStream_OUTPUT_STREAM_STDERR {
          e.read(pipe, e.room()+int(limits.WindowBytes))
          if e.room()+int(limits.WindowBytes) > 0 {
            unlocked(func() { time.Sleep(time.Millisecond) })
            continue
          }
        }`,
      ),
    ],
  },
];
