// Checks backpressure: when the owner stops reading or acknowledging, the program must block, and the backend must
// neither buffer without limit nor lose output. A stalled reader must not slow other calls, and a stalled observer must
// not slow the program.
import { AckMode, Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { leastWindow, PIPE_BYTES, socketBytes } from "./support/flood.ts";
import { lookUntil } from "./support/looking.ts";
import { GATE, MiB, openGate, range, SLEEP } from "./support/programs.ts";
import { follow, start } from "./support/reader.ts";
import { code, recordOf, recordWhen, spawnOwned } from "./support/records.ts";
import { writer } from "./support/writer.ts";

/** How much output a tool that declares no window may buffer. */
const UNADVERTISED_BYTES = 28 * MiB;

export const backpressure: Case[] = [
  {
    name: "backpressure/stalled-reader",
    rules: ["8.5", "8.7", "8.1"],
    needs: ["stream"],
    timeoutMs: 60_000,
    async run(t) {
      const bound = t.has("protocol") ? t.limits.windowBytes + PIPE_BYTES : UNADVERTISED_BYTES;
      const program = writer(t, bound + 4 * MiB);
      const running = await t.spawn(program.command);
      t.between("the bytes written while nothing is read", await program.stalled(), 0, bound);
      t.equal("another execution meanwhile", await t.run("echo free"), "free\n");
      t.like("the result", await running.finish(), { exit: { code: 0 }, stdout: program.output });
    },
  },
  {
    name: "backpressure/stalled-connection",
    rules: ["8.5", "8.6"],
    needs: ["resume"],
    timeoutMs: 60_000,
    async run(t) {
      const bound = t.limits.windowBytes + PIPE_BYTES + socketBytes(t);
      const program = writer(t, bound + MiB);
      const relay = await t.relay();
      const { process } = t.connect({ target: relay.target });
      const reader = await start(t, t.sh(`${GATE}; ${program.script}`), { ackMode: AckMode.AUTO }, process);
      relay.stall("down");
      await openGate(t);
      t.between("the bytes written while the connection is stalled", await program.stalled(), 0, bound);
      relay.resume();
      await reader.finish();
      t.bytes("the output", reader.stdout, program.output);
    },
  },
  {
    name: "backpressure/within-the-window",
    rules: ["8.5", "8.6"],
    needs: ["protocol"],
    timeoutMs: 60_000,
    async run(t) {
      const { windowBytes } = t.limits;
      const program = writer(t, 2 * windowBytes + 2 * PIPE_BYTES);
      const reader = await start(t, program.command, { ackMode: AckMode.MANUAL });
      // The transport is read all along, so only the missing Ack can hold the program back.
      let acking = false;
      const ack = () => t.process.ack({ ...reader.owner, cursor: reader.cursor });
      const stall = async (): Promise<void> => {
        const received = async (): Promise<bigint> => reader.cursor;
        await lookUntil(
          t,
          "a first window, sent with no Ack",
          received,
          (cursor) => cursor >= leastWindow(t),
          (cursor) => `${cursor} bytes`,
        );
        t.between("the bytes written with no Ack", await program.stalled(), 0, windowBytes + PIPE_BYTES);
        t.like("the record", await recordOf(t, reader.id), { status: Status.RUNNING, acknowledged: 0n });
        acking = true;
        await ack();
      };
      const [record] = await Promise.all([reader.finish(() => acking && ack()), stall()]);
      t.like("the final record", record, { exit: code(0), truncated: false });
      t.bytes("the output", reader.stdout, program.output);
    },
  },
  {
    name: "backpressure/owner-has-not-come-yet",
    rules: ["8.5", "8.12"],
    needs: ["protocol"],
    timeoutMs: 60_000,
    async run(t) {
      const program = writer(t, t.limits.windowBytes + 2 * PIPE_BYTES);
      const { id, ownerKey } = await spawnOwned(t, { ...program.command, retainBytes: 0n });
      const observer = await follow(t, id);
      const owner = async (): Promise<void> => {
        t.between("the bytes written for an observer", await program.stalled(), 0, t.limits.windowBytes + PIPE_BYTES);
        const reader = await follow(t, id, { ownerKey });
        await reader.finish();
        t.like("the owner's stream", reader, { missing: 0n, stdout: program.output });
      };
      await Promise.all([observer.finish(), owner()]);
    },
  },
  {
    name: "backpressure/acks",
    rules: ["8.6"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh(`printf 0123456789; ${SLEEP}`);
      const manual = await start(t, command, { ackMode: AckMode.MANUAL });
      await manual.untilText("0123456789");
      t.like("with no Ack", await recordOf(t, manual.id), { acknowledged: 0n });
      for (const cursor of [7n, 7n, 3n, 0n]) {
        await t.process.ack({ ...manual.owner, cursor });
        t.like(`after an Ack of ${cursor}`, await recordOf(t, manual.id), { acknowledged: 7n });
      }
      await follow(t, manual.id, { ownerKey: manual.owner.ownerKey, cursor: 10n, ackMode: AckMode.MANUAL });
      t.like("after a redial from further on", await recordOf(t, manual.id), { acknowledged: 7n });
      const automatic = await start(t, command);
      await automatic.untilText("0123456789");
      await recordWhen(t, "all acknowledged by itself", automatic.id, ({ acknowledged }) => acknowledged === 10n);
    },
  },
  {
    name: "backpressure/control-beside-bulk",
    rules: ["8.7"],
    needs: ["protocol"],
    async run(t) {
      const flood = { ...t.sh("exec cat /dev/zero"), retainBytes: 0n };
      // Other cases run meanwhile, and need room too.
      const count = Math.min(12, Math.ceil(t.limits.maxRunning / 8));
      const readers = await Promise.all(range(1, count).map(() => start(t, flood, { ackMode: AckMode.MANUAL })));
      const least = leastWindow(t);
      for (const { id } of readers) await recordWhen(t, "a flood", id, ({ outputBytes }) => outputBytes >= least);
      await t.sleep(300);
      t.like("Exec", await t.within("Exec beside them", t.exec({ command: "true" })), { exit: { code: 0 } });
      for (const { id } of readers) {
        t.like("Signal", await t.within("Signal beside them", t.process.signal({ id })), { delivered: true });
      }
    },
  },
  {
    name: "backpressure/stalled-observer",
    rules: ["8.11", "8.12"],
    needs: ["resume"],
    timeoutMs: 60_000,
    async run(t) {
      const program = writer(t, socketBytes(t) + 2 * MiB);
      const owner = await start(t, { ...t.sh(`${GATE}; ${program.script}`), retainBytes: 65_536n });
      const relay = await t.relay();
      const observer = await follow(t, owner.id, {}, t.connect({ target: relay.target }).process);
      relay.stall("down");
      await openGate(t);
      await owner.finish();
      t.bytes("the owner's output", owner.stdout, program.output);
      relay.resume();
      t.like("the observer's final record", await observer.finish(), { exit: code(0), truncated: true });
      t.between("the bytes in the observer's gaps", observer.missing, 1, program.output.length);
    },
  },
];
