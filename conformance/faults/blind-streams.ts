// Faults in output, input and owners. A model chose them from the specification,
// without seeing the cases.
import type { Fault } from "./fault.ts";
import { after, before, importing } from "./harness/edits.ts";

export const blindStreams: Fault[] = [
  {
    name: "drops old bytes from its log but not their tags, so that stdout and stderr are confused afterwards",
    rule: "8.2",
    caughtBy: "history/keeps-the-streams-apart",
    edits: [{ file: "log.go", from: "s.streams[cursor-s.start:]", to: "s.streams[:s.end()-cursor]" }],
  },
  {
    name: "lets one output event run across the exit's cursor for a reader that comes late",
    rule: "8.4",
    caughtBy: "output/exit-among-the-output",
    edits: [
      { file: "stream.go", from: "e.log.read(r.cursor, until)", to: "e.log.read(r.cursor, min(r.last, e.log.end()))" },
    ],
  },
  {
    name: "lets stderr fill a second window",
    rule: "8.5",
    caughtBy: "window/is-one-for-both-streams",
    edits: [
      {
        file: "output.go",
        from: "e.read(pipe, e.room())",
        to: `room := e.room
          if pipe.stream == pb.OutputStream_OUTPUT_STREAM_STDERR {
            room = func() int { return e.room() + int(limits.WindowBytes) }
          }
          e.read(pipe, room())`,
      },
      { file: "output.go", from: "return e.room() > 0", to: "return room() > 0" },
    ],
  },
  {
    name: "takes the end event for an acknowledgement of the whole log, under manual acknowledgement too",
    rule: "8.6",
    caughtBy: "window/keeps-what-was-only-sent",
    edits: [before({ file: "stream.go", text: "e.endingSent(ctx)" }, "e.acknowledge(reader.cursor)")],
  },
  {
    name: "sends to the readers of one execution in turn, so that a stalled observer holds up the owner",
    rule: "8.12",
    caughtBy: "window/ignores-a-stalled-observer",
    edits: [
      importing("execution.go", "sync"),
      after({ file: "execution.go", text: "type execution struct {\n" }, "sending sync.Mutex"),
      {
        file: "stream.go",
        from: "err = stream.Send(event)",
        to: "e.sending.Lock(); err = stream.Send(event); e.sending.Unlock()",
      },
    ],
  },
  {
    name: "lets an observer acknowledge output while the owner has no call open",
    rule: "8.12",
    caughtBy: "backpressure/owner-has-not-come-yet",
    edits: [
      {
        file: "stream.go",
        from: "if acknowledges && ctx.Err() == nil {",
        to: "if (acknowledges || !isOwner && e.owner.calls == 0) && ctx.Err() == nil {",
      },
    ],
  },
  {
    name: "leaves the status EXITED when the output passes its limit just after the exit",
    rule: "8.13",
    caughtBy: "overflow/by-a-child-that-is-waited-for",
    edits: [{ file: "stop.go", from: "cause != pb.StopCause_STOP_CAUSE_OUTPUT_LIMIT && ", to: "" }],
  },
  {
    name: "begins the wait for a heartbeat again at each change in the execution, even one that sends no event",
    rule: "8.15",
    caughtBy: "output/heartbeat",
    edits: [
      {
        file: "stream.go",
        from: "r.e.awaitFor(ctx, milliseconds(limits.HeartbeatMs), func() bool {\n\t\tevent = r.nextEvent()\n\t\treturn event != nil\n\t})",
        to: `for event = r.nextEvent(); event == nil; event = r.nextEvent() {
            seen := r.e.changed
            if !r.e.awaitFor(ctx, milliseconds(limits.HeartbeatMs), func() bool { return r.e.changed != seen }) {
              break
            }
          }`,
      },
    ],
  },
  {
    name: "does not notice that a pipe has closed while the window is full",
    rule: "8.17",
    caughtBy: "window/full-of-stdout-at-its-close",
    edits: [
      {
        file: "output.go",
        from: "e.awaitFor(context.Background(), hangUpInterval, func",
        to: "e.await(context.Background(), func",
      },
    ],
  },
  {
    name: "closes the input at once on an end of file that comes by itself, with bytes still queued",
    rule: "9.2",
    caughtBy: "input/end-behind-unread-bytes",
    edits: [
      before(
        { file: "write_input.go", text: "fresh := r.Data[" },
        `if r.Eof && len(r.Data) == 0 {
            in.pipe.Close()
          }`,
      ),
    ],
  },
  {
    name: "checks a write's offset only before it waits, so that a repeat which waits beside it is taken too",
    rule: "9.3",
    caughtBy: "input/repeats-that-wait-together",
    edits: [{ file: "write_input.go", from: "r.Offset = new(in.offset)", to: "r.Offset = nil" }],
  },
  {
    name: "ends the input on a write with eof of which it has accepted only a part",
    rule: "9.5",
    caughtBy: "input/wait-runs-out",
    edits: [
      before(
        { file: "write_input.go", text: "return &pb.WriteInputResponse{" },
        `if r.Eof && !e.input.closed && !e.input.ended {
            e.input.ended = true
            e.notify()
          }`,
      ),
    ],
  },
  {
    name: "leaves the input open at the final status while a child holds it and bytes are queued",
    rule: "9.6",
    caughtBy: "input/closed-with-bytes-unread",
    edits: [
      {
        file: "execution.go",
        from: "e.input.close()",
        to: `if len(e.input.queue) == 0 || e.treeGone() {
            e.input.close()
          }`,
      },
    ],
  },
  {
    name: "closes the input at the program's exit, while a child still reads it",
    rule: "9.11",
    caughtBy: "input/passed-on-to-a-child",
    edits: [
      after(
        { file: "reaper.go", text: "e.tree.leader = 0\n" },
        `if e.input.open {
            e.input.close()
          }`,
      ),
    ],
  },
  {
    name: "forgets the owner's new stream when the replaced one ends, so that a third does not replace the second",
    rule: "10.3",
    caughtBy: "owner/redials-again-and-again",
    edits: [
      after({ file: "stream.go", text: "e.owner.endStream = end\n" }, "defer func() { e.owner.endStream = nil }()"),
    ],
  },
  {
    name: "accepts the rest of a waiting write from an owner that has been replaced meanwhile",
    rule: "10.5",
    caughtBy: "owner/write-waiting-at-a-takeover",
    edits: [{ file: "write_input.go", from: "epoch := e.record.OwnerEpoch", to: "epoch := uint32(0)" }],
  },
  {
    name: "lets a late repeat of the start replace the stream of an owner that has taken the execution back",
    rule: "10.5",
    caughtBy: "owner/old-epoch-never-returns",
    edits: [{ file: "stream.go", from: "e.checkOwner(start.OwnerKey, 1)", to: "e.checkOwner(start.OwnerKey, 0)" }],
  },
  {
    name: "takes the owner for gone when any one of its calls ends, though its stream is open",
    rule: "10.8",
    caughtBy: "abandon/not-when-a-replaced-stream-ends",
    edits: [{ file: "owner.go", from: "e.owner.calls--", to: "e.owner.calls = 0" }],
  },
  {
    name: "never looks again for an owner that was back when its time first ran out",
    rule: "10.8",
    caughtBy: "abandon/not-when-a-replaced-stream-ends",
    edits: [
      after({ file: "owner.go", text: "abandonment  *time.Timer\n" }, "looked bool"),
      { file: "owner.go", from: "if e.final() {", to: "if e.final() || e.owner.looked {" },
      before({ file: "owner.go", text: "// Under LEAVE, the children" }, "e.owner.looked = true"),
    ],
  },
  {
    name: "does not stop an abandoned execution whose program has exited and whose output is still followed",
    rule: "10.8",
    caughtBy: "abandon/while-a-child-holds-the-output",
    edits: [{ file: "owner.go", from: "e.afterExit == pb.AfterExit_AFTER_EXIT_LEAVE && ", to: "" }],
  },
  {
    name: "does not count a repeated Exec as the owner's return",
    rule: "10.8",
    caughtBy: "abandon/not-while-an-exec-waits",
    edits: [
      {
        file: "exec.go",
        from: "e.countOwnerPresent(ctx)",
        to: `if e.owner.calls == 0 && e.owner.abandonment == nil {
            e.countOwnerPresent(ctx)
          }`,
      },
    ],
  },
  {
    name: "ignores an Ack once the status is final",
    rule: "11.1",
    caughtBy: "owner/takeover-after-the-end",
    edits: [
      {
        file: "calls.go",
        from: "e.acknowledge(r.Cursor)",
        to: `if !e.final() {
            e.acknowledge(r.Cursor)
          }`,
      },
    ],
  },
];
