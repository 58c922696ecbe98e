// Checks Attach, the bidirectional call that carries an execution's output one way, and its input, acknowledgements and
// resizes the other way.
import { AckMode, Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { PIPE_BYTES } from "./support/flood.ts";
import { PIECE_BYTES } from "./support/input.ts";
import { cat } from "./support/owners.ts";
import { KiB, MiB, SLEEP } from "./support/programs.ts";
import { type AttachMessage, attach, follow, OWNER, starting } from "./support/reader.ts";
import { code, recordOf, recordWhen, spawnOwned } from "./support/records.ts";

export const attaches: Case[] = [
  {
    name: "attach/conversation",
    rules: ["9.7"],
    needs: ["attach"],
    async run(t) {
      const open = starting(t, { ...t.sh("cat; exit 3"), openStdin: true });
      const { reader, send } = await attach(t, { case: "open", value: open });
      send({ case: "input", value: { offset: 0n, data: Buffer.from("one\n") } });
      await reader.untilText("one\n");
      // The backend must use the execution and key of the `open` message, and ignore those in later messages.
      const last = { id: "ignored", ownerKey: "ignored", offset: 2n, data: Buffer.from("e\ntwo\n"), eof: true };
      send({ case: "input", value: last });
      t.like("the final record", await reader.finish(), { exit: code(3), input: { offset: 8n, ended: true } });
      t.bytes("the output", reader.stdout, "one\ntwo\n");
    },
  },
  {
    name: "attach/half-close-means-nothing",
    rules: ["9.7"],
    needs: ["attach"],
    async run(t) {
      const open = starting(t, { ...t.sh("exec cat"), openStdin: true, abandonAfterMs: 0 });
      const { reader, closeRequests } = await attach(t, { case: "open", value: open });
      closeRequests();
      await t.sleep(200);
      t.like("the record", await recordOf(t, reader.id), { status: Status.RUNNING, input: { ended: false } });
      await t.process.writeInput({ ...reader.owner, data: Buffer.from("late"), eof: true });
      await reader.finish();
      t.bytes("the output", reader.stdout, "late");
    },
  },
  {
    name: "attach/protocol-errors",
    rules: ["9.7"],
    needs: ["attach"],
    async run(t) {
      await t.rejects("an ack as the first message", attach(t, { case: "ack", value: {} }), "PROTOCOL_ERROR");
      const { id } = await spawnOwned(t, { ...t.sh(SLEEP), openStdin: true });
      const open: AttachMessage = { case: "open", value: { execution: { case: "id", value: id }, ownerKey: OWNER } };
      const twice = await attach(t, open);
      twice.send(open);
      await t.rejects("a second open", twice.reader.finish(), "PROTOCOL_ERROR");
      const greedy = await attach(t, open);
      const limit = Number(greedy.reader.input?.limit);
      // Send more input than the limit allows. If that takes several messages, the limit can grow between them by what
      // the program's pipe takes, so send that much more.
      for (let left = limit + (limit < PIECE_BYTES ? 1 : PIPE_BYTES); left > 0; left -= PIECE_BYTES)
        greedy.send({ case: "input", value: { data: Buffer.alloc(Math.min(left, PIECE_BYTES)) } });
      await t.rejects("input past the limit", greedy.reader.finish(), "PROTOCOL_ERROR");
      t.like("the record", await recordOf(t, id), { status: Status.RUNNING });
    },
  },
  {
    name: "attach/only-the-owner-writes",
    rules: ["9.7", "10.2", "10.4"],
    needs: ["attach"],
    async run(t) {
      const first = await attach(t, { case: "open", value: starting(t, { ...t.sh("exec cat"), openStdin: true }) });
      const { id } = first.reader;
      const observer = await attach(t, { case: "open", value: { execution: { case: "id", value: id } } });
      observer.send({ case: "input", value: { data: Buffer.from("observer") } });
      await t.rejects("an observer's input", observer.reader.finish(), "ALREADY_ATTACHED");
      const second = await follow(t, id, { ownerKey: "second", takeover: true });
      first.send({ case: "input", value: { data: Buffer.from("replaced") } });
      await t.rejects("the replaced owner's call", first.reader.finish(), "ALREADY_ATTACHED");
      await t.process.writeInput({ id, ownerKey: "second", data: Buffer.from("second"), eof: true });
      await second.finish();
      t.bytes("what cat copied", second.stdout, "second");
    },
  },
  {
    name: "attach/acks-pass-waiting-input",
    rules: ["9.8", "9.4"],
    needs: ["attach"],
    timeoutMs: 60_000,
    async run(t) {
      // The program reads no input until it has written more than a window, which needs acks. But the acks are sent
      // after a full credit of input. A backend that handles this call's messages strictly in order deadlocks.
      const blocks = Math.ceil((t.limits.windowBytes + 3 * MiB) / (64 * KiB));
      const command = t.sh(`dd if=/dev/zero bs=65536 count=${blocks} 2>/dev/null; wc -c >&2`);
      const open = { ...starting(t, { ...command, openStdin: true }), ackMode: AckMode.MANUAL };
      const { reader, send } = await attach(t, { case: "open", value: open });
      const total = 3 * MiB;
      for (let sent = 0; !reader.end; await reader.next()) {
        for (const allowed = Math.min(total, Number(reader.input?.limit)); sent < allowed; ) {
          const data = Buffer.alloc(Math.min(allowed - sent, PIECE_BYTES));
          send({ case: "input", value: { offset: BigInt(sent), data, eof: sent + data.length === total } });
          sent += data.length;
        }
        send({ case: "ack", value: { cursor: reader.cursor } });
      }
      t.equal("the count of bytes that the program read", Number(reader.stderr.toString()), total);
    },
  },
  {
    name: "attach/resize",
    rules: ["9.7", "12.3"],
    needs: ["attach", "terminal"],
    async run(t) {
      const open = starting(t, { ...t.sh("read x; stty size"), terminal: {} });
      const { reader, send } = await attach(t, { case: "open", value: open });
      send({ case: "resize", value: { cols: 101, rows: 31 } });
      send({ case: "input", value: { data: Buffer.from("\n") } });
      await reader.finish();
      t.bytes("the size", reader.stdout, "\r\n31 101\r\n");
    },
  },
  {
    name: "attach/acks-and-a-redial",
    rules: ["9.7", "8.6", "10.3"],
    needs: ["attach"],
    async run(t) {
      const manual = { ackMode: AckMode.MANUAL };
      const first = await attach(t, { case: "open", value: { ...starting(t, cat(t)), ...manual } });
      const { id } = first.reader;
      first.send({ case: "input", value: { offset: 0n, data: Buffer.from("abc") } });
      await first.reader.untilText("abc");
      first.send({ case: "ack", value: { id: "ignored", ownerKey: "ignored", ownerEpoch: 9, cursor: 2n } });
      await recordWhen(t, "two bytes acknowledged", id, ({ acknowledged }) => acknowledged === 2n);
      const redial = { execution: { case: "id", value: id }, ownerKey: OWNER, cursor: 2n, ...manual } as const;
      const second = await attach(t, { case: "open", value: redial });
      await t.rejects("the first call", t.within("the end of the first call", first.reader.finish()), "ABORTED");
      second.send({ case: "input", value: { offset: 0n, data: Buffer.from("abcd"), eof: true } });
      t.like("the final record", await second.reader.finish(), { acknowledged: 2n });
      t.bytes("the output from cursor 2", second.reader.stdout, "cd");
    },
  },
  {
    name: "attach/an-error-ends-only-the-call",
    rules: ["9.7", "4.8"],
    needs: ["attach"],
    async run(t) {
      const { id } = await spawnOwned(t, cat(t));
      const open: AttachMessage = { case: "open", value: { execution: { case: "id", value: id }, ownerKey: OWNER } };
      const faults: [what: string, message: AttachMessage][] = [
        ["input that skips a byte", { case: "input", value: { offset: 1n, data: Buffer.from("x") } }],
        ["an ack beyond the log", { case: "ack", value: { cursor: 1n } }],
      ];
      for (const [what, message] of faults) {
        const { reader, send } = await attach(t, open);
        send(message);
        await t.rejects(what, t.within("the call's end", reader.finish()), "INTERRUPTED");
      }
      t.like("the record", await recordOf(t, id), { status: Status.RUNNING, input: { offset: 0n, ended: false } });
    },
  },
  {
    name: "attach/detach",
    rules: ["9.7", "10.6"],
    needs: ["attach", "detach"],
    async run(t) {
      const { reader, send } = await attach(t, { case: "open", value: starting(t, cat(t)) });
      send({ case: "ack", value: { detach: true } });
      await recordWhen(t, "the end of ownership", reader.id, ({ attached }) => !attached);
      await t.process.writeInput({ id: reader.id, data: Buffer.from("a"), eof: true });
      t.like("the final record", await reader.finish(), { attached: false, ownerEpoch: 2, acknowledged: 0n });
      t.bytes("what the call went on to observe", reader.stdout, "a");
    },
  },
];
