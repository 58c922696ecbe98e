// Checks ownership. Only an execution's owner may write its input and acknowledge its output. Ownership changes by a
// takeover, a detach or an adoption. Each change raises the owner epoch, so that a delayed call from an earlier owner
// is refused.
import { AckMode, Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { PIECE_BYTES, useUpCredit, write } from "./support/input.ts";
import { cat, NEXT, refusedAll } from "./support/owners.ts";
import { GATE, lineIn, MiB, meanwhile, openGate, SLEEP } from "./support/programs.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, spawnDetached, spawnOwned } from "./support/records.ts";
import { streamedWays } from "./support/ways.ts";
import { writer } from "./support/writer.ts";

export const owners: Case[] = [
  {
    name: "owner/attached-starts",
    rules: ["10.1"],
    needs: ["protocol"],
    async run(t) {
      const attached = { attached: true, ownerEpoch: 1 };
      t.like("Spawn with a key", await recordOf(t, (await spawnOwned(t, cat(t))).id), attached);
      t.like("Exec", (await t.process.exec({ command: "true", id: t.id() })).record, { ownerEpoch: 1 });
      const anonymous = await start(t, { ...cat(t), ownerKey: "" });
      t.like("Stream with no key", anonymous.record, attached);
      await t.rejects("a write with a key", write(t, anonymous.owner, { data: "no" }), "ALREADY_ATTACHED");
      await write(t, { id: anonymous.id }, { data: "yes", eof: true });
      await anonymous.finish();
      t.bytes("what cat copied", anonymous.stdout, "yes");
    },
  },
  {
    name: "owner/others-are-refused",
    rules: ["10.2"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, cat(t), { ackMode: AckMode.MANUAL });
      const { id } = reader;
      await write(t, reader.owner, { data: "a" });
      await reader.untilText("a");
      for (const ownerKey of [NEXT, ""]) await refusedAll(t, `the key "${ownerKey}"`, { id, ownerKey });
      await t.rejects("a stream with another key", follow(t, id, { ownerKey: NEXT }), "ALREADY_ATTACHED");
      t.like("the record", await recordOf(t, id), { attached: true, ownerEpoch: 1, acknowledged: 0n });
      await write(t, reader.owner, { data: "b", eof: true });
      await reader.finish();
      t.bytes("what cat copied", reader.stdout, "ab");
    },
  },
  {
    name: "owner/none",
    rules: ["10.2"],
    needs: ["detach"],
    async run(t) {
      const id = await spawnDetached(t, cat(t));
      const observer = await follow(t, id);
      await write(t, { id }, { data: "a" });
      await write(t, { id, ownerKey: "anyone" }, { data: "b" });
      await observer.untilText("ab");
      await t.process.ack({ id, cursor: 2n });
      t.like("the record", await recordOf(t, id), { attached: false, acknowledged: 0n });
    },
  },
  {
    name: "owner/redial-replaces-its-stream",
    rules: ["10.3"],
    needs: ["protocol"],
    async run(t) {
      const first = await start(t, cat(t));
      const second = await follow(t, first.id, { ownerKey: OWNER, ownerEpoch: 1 });
      t.like("the record", second.record, { ownerEpoch: 1 });
      await t.rejects("the first stream", t.within("the end of the first stream", first.finish()), "ABORTED");
      await write(t, { ...first.owner, ownerEpoch: 1 }, { data: "a", eof: true });
      await second.finish();
      t.bytes("the second stream", second.stdout, "a");
    },
  },
  {
    name: "owner/takeover",
    rules: ["10.4", "10.5"],
    needs: ["protocol"],
    async run(t) {
      const first = await start(t, { ...cat(t), retainBytes: 0n }, { ackMode: AckMode.MANUAL });
      const { id } = first;
      await write(t, first.owner, { data: "abc" });
      await first.untilText("abc");
      await t.process.ack({ ...first.owner, cursor: 1n });
      const takeover = { ownerKey: NEXT, takeover: true, cursor: 1n, ackMode: AckMode.MANUAL };
      const second = await follow(t, id, takeover);
      t.like("the new owner's record", second.record, { ownerEpoch: 2, input: { offset: 3n } });
      await t.rejects(
        "the replaced stream",
        t.within("the end of the replaced stream", first.finish()),
        "ALREADY_ATTACHED",
      );
      await refusedAll(t, "the replaced owner", first.owner);
      await t.rejects("its redial", follow(t, id, { ownerKey: OWNER, ownerEpoch: 1 }), "ALREADY_ATTACHED");
      const repeated = await follow(t, id, takeover);
      t.like("the record after the same takeover again", repeated.record, { ownerEpoch: 2 });
      await write(t, { id, ownerKey: NEXT, ownerEpoch: 2 }, { data: "d", eof: true });
      await repeated.finish();
      t.like("the new owner's stream", repeated, { stdout: "bcd", missing: 0n });
    },
  },
  {
    name: "owner/old-epoch-never-returns",
    rules: ["10.5"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...cat(t), id: t.id(), ownerKey: OWNER };
      const { id } = await start(t, request);
      await follow(t, id, { ownerKey: NEXT, takeover: true });
      await t.rejects("the first start, repeated", start(t, request), "ALREADY_ATTACHED");
      const back = await follow(t, id, { ownerKey: OWNER, takeover: true });
      t.like("the record once the first key is back", back.record, { ownerEpoch: 3 });
      await refusedAll(t, "the same key at epoch 1", { ...back.owner, ownerEpoch: 1 });
      await t.rejects("a redial at epoch 1", follow(t, id, { ownerKey: OWNER, ownerEpoch: 1 }), "ALREADY_ATTACHED");
      await t.rejects("the first start, repeated now by Spawn", t.process.spawn(request), "ALREADY_ATTACHED");
      for (const { name, run } of streamedWays(t).filter((way) => way.name !== "Spawn")) {
        const repeat = t.within(`the refusal of the first start, repeated by ${name}`, run(request));
        await t.rejects(`the first start, repeated now by ${name}`, repeat, "ALREADY_ATTACHED");
      }
      await write(t, { ...back.owner, ownerEpoch: 3 }, { data: "a", eof: true });
      await back.finish();
      t.bytes("what cat copied", back.stdout, "a");
    },
  },
  {
    name: "owner/write-waiting-at-a-takeover",
    rules: ["10.5"],
    needs: ["protocol"],
    async run(t) {
      const owner = await spawnOwned(t, { ...t.sh(`${GATE}; wc -c`), openStdin: true });
      const { id } = owner;
      const { offset: full } = await useUpCredit(t, owner);
      const data = Buffer.alloc(PIECE_BYTES);
      const waiting = write(t, owner, { offset: full, data, eof: true, waitMs: t.limits.maxWaitMs });
      // The waiting write may be refused, or may answer with what it had written before the takeover.
      const settled = Promise.allSettled([waiting]);
      // There is no way to see that the write is waiting, so pause. If it arrives late, it is still refused.
      await t.sleep(t.patience(150));
      const next = await follow(t, id, { ownerKey: NEXT, takeover: true });
      await openGate(t);
      await settled;
      const offset = next.record.input?.offset;
      t.like("the input since the takeover", (await recordOf(t, id)).input, { offset, ended: false });
      await write(t, { id, ownerKey: NEXT }, { eof: true });
      await next.finish();
      t.equal("the count of bytes that the program read", Number(next.stdout.toString()), Number(offset));
    },
  },
  {
    name: "owner/delayed-call-after-a-detach",
    rules: ["10.5"],
    needs: ["detach", "resume"],
    async run(t) {
      const owner = { ...(await spawnOwned(t, cat(t))), ownerEpoch: 1 };
      const { id } = owner;
      const relay = await t.relay();
      const { process, system } = t.connect({ target: relay.target });
      await system.info({});
      relay.stall("up");
      const late = [
        meanwhile(process.writeInput({ ...owner, data: Buffer.from("late"), eof: true })),
        meanwhile(follow(t, id, { ownerKey: OWNER, ownerEpoch: 1 }, process)),
      ];
      await t.process.ack({ ...owner, detach: true });
      relay.resume();
      for (const call of late) await t.rejects("a call that was under way", call, "ALREADY_ATTACHED");
      t.like("the record", await recordOf(t, id), { attached: false, ownerEpoch: 2, input: { offset: 0n } });
    },
  },
  {
    name: "owner/detach-and-adopt",
    rules: ["10.6"],
    needs: ["detach"],
    async run(t) {
      const first = await start(t, cat(t));
      const { id } = first;
      const detach = { ...first.owner, ownerEpoch: 1, detach: true };
      await t.process.ack(detach);
      await t.process.ack(detach);
      t.like("the record after detaching twice", await recordOf(t, id), { attached: false, ownerEpoch: 2 });
      const second = await follow(t, id, { ownerKey: NEXT });
      t.like("the new owner's record", second.record, { attached: true, ownerEpoch: 3 });
      await t.rejects("the detach, once more", t.process.ack(detach), "ALREADY_ATTACHED");
      await write(t, { id, ownerKey: NEXT }, { data: "a", eof: true });
      for (const reader of [first, second]) {
        await reader.finish();
        t.bytes("each stream", reader.stdout, "a");
      }
    },
  },
  {
    name: "owner/detach-unblocks",
    rules: ["10.6", "8.10"],
    needs: ["detach"],
    async run(t) {
      const program = writer(t, t.limits.windowBytes + 4 * MiB);
      const owner = await spawnOwned(t, { ...program.command, retainBytes: 0n });
      await program.stalled();
      await t.process.ack({ ...owner, detach: true });
      const outputBytes = BigInt(program.output.length);
      t.like("the final record", await finalRecord(t, owner.id), { exit: code(0), outputBytes, truncated: true });
    },
  },
  {
    name: "owner/exec-cannot-be-owned",
    rules: ["10.7"],
    needs: ["protocol"],
    async run(t) {
      const id = t.id();
      const call = meanwhile(t.process.exec({ ...t.sh(`echo hi; echo yes > started; ${SLEEP}`), id }));
      await lineIn(t, "started");
      for (const takeover of [false, true]) {
        await t.rejects("a stream with a key", follow(t, id, { ownerKey: NEXT, takeover }), "INVALID_STATE");
      }
      await (await follow(t, id)).untilText("hi\n");
      await t.process.cancel({ id });
      t.like("Exec's answer", await call, { stdout: "hi\n", record: { status: Status.CANCELLED } });
    },
  },
  {
    name: "owner/detached-start-repeated",
    rules: ["10.10"],
    needs: ["detach"],
    revision: 3,
    async run(t) {
      const request = { ...cat(t), id: await spawnDetached(t, cat(t)), ownerKey: "" };
      const observer = await start(t, request);
      t.like("the record of the same start by Stream", observer.record, { attached: false });
      await follow(t, request.id, { ownerKey: NEXT });
      t.like("the same Spawn, once there is an owner", await t.process.spawn(request), { record: { attached: true } });
      await write(t, { id: request.id, ownerKey: NEXT }, { data: "a", eof: true });
      await observer.finish();
      t.bytes("what the Stream observed", observer.stdout, "a");
    },
  },
];
