import { AckMode, Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { KiB, MiB, SLEEP } from "./support/programs.ts";
import { type AttachMessage, attach, follow, OWNER, starting } from "./support/reader.ts";
import { code, recordOf, spawnOwned } from "./support/records.ts";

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
      // The call's own execution and key hold, whatever a later message names.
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
      greedy.send({ case: "input", value: { offset: 0n, data: Buffer.alloc(Number(greedy.reader.input?.limit) + 1) } });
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
      // The program reads nothing until more than a window is acknowledged, and the acks follow a full credit of input.
      const blocks = Math.ceil((t.limits.windowBytes + 3 * MiB) / (64 * KiB));
      const command = t.sh(`dd if=/dev/zero bs=65536 count=${blocks} 2>/dev/null; wc -c >&2`);
      const open = { ...starting(t, { ...command, openStdin: true }), ackMode: AckMode.MANUAL };
      const { reader, send } = await attach(t, { case: "open", value: open });
      const total = 3 * MiB;
      for (let sent = 0; !reader.end; await reader.next()) {
        const size = Math.min(total, Number(reader.input?.limit)) - sent;
        const eof = sent + size === total;
        if (size > 0) send({ case: "input", value: { offset: BigInt(sent), data: Buffer.alloc(size), eof } });
        sent += size;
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
];
