// Checks how a backend identifies an execution's owner by its key and epoch, and that a refused call from anyone else
// changes nothing.
import { AckMode, Status, StopCause } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { write } from "./support/input.ts";
import { cat, NEXT, refusedAll } from "./support/owners.ts";
import { lineIn, meanwhile, range, SLEEP } from "./support/programs.ts";
import { follow, OWNER, type Reader, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, signal, spawnOwned } from "./support/records.ts";

const MANUAL = { ackMode: AckMode.MANUAL };

export const ownerKeys: Case[] = [
  {
    name: "owner/keys-that-look-alike",
    rules: ["10.2"],
    needs: ["protocol"],
    async run(t) {
      const stem = `K${"k".repeat(126)}`;
      const ownerKey = `${stem}a`;
      const reader = await start(t, { ...cat(t), ownerKey });
      const { id } = reader;
      await spawnOwned(t, cat(t));
      const others = {
        "a prefix of the key": stem,
        "a key with another last byte": `${stem}b`,
        "the key in another case": ownerKey.toLowerCase(),
        "the key of another execution": OWNER,
      };
      for (const [who, key] of Object.entries(others)) {
        await refusedAll(t, who, { id, ownerKey: key });
        await t.rejects(`a stream with ${who}`, follow(t, id, { ownerKey: key }), "ALREADY_ATTACHED");
      }
      await write(t, { id, ownerKey }, { data: "a", eof: true });
      await expectCopy(t, reader, "a");
    },
  },
  {
    name: "owner/refused-calls-change-nothing",
    rules: ["10.2", "10.5"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...cat(t), retainBytes: 0n }, MANUAL);
      const { id } = reader;
      await write(t, reader.owner, { data: "abc" });
      await reader.untilText("abc");
      const callers = {
        "another key": { ownerKey: NEXT },
        "another key at the right epoch": { ownerKey: NEXT, ownerEpoch: 1 },
        "the right key at an epoch yet to come": { ownerKey: OWNER, ownerEpoch: 2 },
      };
      for (const [who, caller] of Object.entries(callers)) {
        await refusedAll(t, who, { id, ...caller }, 3n);
        const repeat = write(t, { id, ...caller }, { offset: 0n, data: "abc" });
        await t.rejects(`a write of old bytes by ${who}`, repeat, "ALREADY_ATTACHED");
        await t.rejects(`a stream by ${who}`, follow(t, id, { ...caller, cursor: 3n }), "ALREADY_ATTACHED");
      }
      const takeover = follow(t, id, { ownerKey: NEXT, ownerEpoch: 2, takeover: true });
      await t.rejects("a takeover that names another epoch", takeover, "ALREADY_ATTACHED");
      const beyond = follow(t, id, { ownerKey: OWNER, cursor: 4n });
      await t.rejects("the owner's redial from beyond the log", beyond, "INTERRUPTED");
      const untouched = { ownerEpoch: 1, acknowledged: 0n, input: { offset: 3n, ended: false } };
      t.like("the record", await recordOf(t, id), untouched);
      await write(t, reader.owner, { data: "d", eof: true });
      await expectCopy(t, reader, "abcd");
    },
  },
  {
    name: "owner/stays-without-a-stream",
    rules: ["10.1", "10.2"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, cat(t), MANUAL);
      const { id } = reader;
      const stillOwned = async (when: string): Promise<void> => {
        await refusedAll(t, `another key, ${when}`, { id, ownerKey: NEXT });
        await refusedAll(t, `no key, ${when}`, { id });
        await t.rejects(`a stream with another key, ${when}`, follow(t, id, { ownerKey: NEXT }), "ALREADY_ATTACHED");
        t.like(`the record ${when}`, await recordOf(t, id), { attached: true, ownerEpoch: 1 });
      };
      reader.close();
      await t.sleep(100);
      await stillOwned("after the owner's stream has closed");
      const state = await write(t, reader.owner, { data: "a" });
      t.like("the input, which a closed stream does not end", state, { offset: 1n, ended: false, closed: false });
      await t.process.signal({ id });
      await finalRecord(t, id);
      if (t.info.protocolRevision >= 3) await stillOwned("after the end");
    },
  },
  {
    name: "owner/redials-again-and-again",
    rules: ["10.3"],
    needs: ["protocol"],
    async run(t) {
      let reader = await start(t, { ...cat(t), retainBytes: 1000n });
      const { id, owner } = reader;
      const observer = await follow(t, id);
      for (const count of range(1, 3)) {
        const next = await follow(t, id, { ownerKey: OWNER, cursor: reader.cursor });
        await t.rejects(`stream ${count}`, t.within("the end of the replaced stream", reader.finish()), "ABORTED");
        reader = next;
        await write(t, owner, { data: String(count) });
        t.equal("the output of the newest stream", await reader.untilText(String(count)), String(count));
      }
      await write(t, owner, { eof: true });
      t.like("the final record", await reader.finish(), { ownerEpoch: 1 });
      await expectCopy(t, observer, "123");
    },
  },
  {
    name: "owner/repeated-start",
    rules: ["10.5", "10.3"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...cat(t), id: t.id(), ownerKey: OWNER };
      const first = await start(t, request, MANUAL);
      await write(t, first.owner, { data: "a" });
      await first.untilText("a");
      const byAnother = { ...request, ownerKey: NEXT };
      await t.rejects("the same Spawn with another key", t.process.spawn(byAnother), "ALREADY_ATTACHED");
      await t.rejects("the same Stream with another key", start(t, byAnother), "ALREADY_ATTACHED");

      // Revision 2 did not say whether a start with no key is an observer's here.
      if (t.info.protocolRevision >= 3)
        await t.rejects("the same Stream with no key", start(t, { ...request, ownerKey: "" }), "ALREADY_ATTACHED");
      t.like("the same Spawn", await t.process.spawn(request), { record: { ownerEpoch: 1 } });
      await write(t, first.owner, { data: "b" });
      await first.untilText("ab");
      const second = await start(t, request, MANUAL);
      t.like("the record of the same Stream", second.record, { ownerEpoch: 1, pid: first.record.pid });
      await t.rejects("the first stream", t.within("the end of the first stream", first.finish()), "ABORTED");
      await write(t, first.owner, { data: "c", eof: true });
      await expectCopy(t, second, "abc");
    },
  },
  {
    name: "owner/repeated-start-from-a-cursor",
    rules: ["10.5", "8.8"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...cat(t), id: t.id(), ownerKey: "" };
      const first = await start(t, request, MANUAL);
      await write(t, { id: request.id }, { data: "abc" });
      await first.untilText("abc");
      const second = await start(t, request, { cursor: 2n, ...MANUAL });
      await t.rejects(
        "the anonymous owner's first stream",
        t.within("the end of the anonymous owner's first stream", first.finish()),
        "ABORTED",
      );
      await write(t, { id: request.id }, { data: "d", eof: true });
      await expectCopy(t, second, "cd");
    },
  },
  {
    name: "owner/anonymous",
    rules: ["10.1", "10.4", "8.12"],
    needs: ["protocol"],
    async run(t) {
      const anonymous = await start(t, { ...cat(t), ownerKey: "" }, MANUAL);
      const { id } = anonymous;
      const observer = await follow(t, id);
      await write(t, { id }, { data: "ab" });
      for (const reader of [observer, anonymous]) await reader.untilText("ab");
      await t.process.ack({ id, cursor: 1n });
      t.like("the record after an Ack with no key", await recordOf(t, id), { acknowledged: 1n });
      await t.rejects("a stream with a key", follow(t, id, { ownerKey: NEXT }), "ALREADY_ATTACHED");
      const next = await follow(t, id, { ownerKey: NEXT, takeover: true, cursor: 1n });
      await t.rejects(
        "the anonymous owner's stream",
        t.within("the end of the anonymous owner's stream", anonymous.finish()),
        "ALREADY_ATTACHED",
      );
      await refusedAll(t, "the anonymous owner, once replaced", { id });
      await write(t, { id, ownerKey: NEXT }, { data: "c", eof: true });
      await expectCopy(t, next, "bc");
      await expectCopy(t, observer, "abc");
    },
  },
  {
    name: "owner/takeover-after-the-end",
    rules: ["10.4", "10.5"],
    needs: ["protocol"],
    async run(t) {
      const first = await spawnOwned(t, { ...t.sh("printf unread; exit 3"), retainBytes: 0n });
      const { id } = first;
      await finalRecord(t, id);
      const next = await follow(t, id, { ownerKey: NEXT, takeover: true, ...MANUAL });
      t.like("the final record", await next.finish(), { exit: code(3), ownerEpoch: 2, acknowledged: 0n });
      t.bytes("the output", next.stdout, "unread");
      await t.rejects("an Ack by the first owner", t.process.ack({ ...first, cursor: 6n }), "ALREADY_ATTACHED");
      await t.process.ack({ id, ownerKey: NEXT, ownerEpoch: 2, cursor: 6n });
      t.like("the record after an Ack by the new one", await recordOf(t, id), { acknowledged: 6n });
    },
  },
  {
    name: "owner/exec-is-signalled-but-not-written-to",
    rules: ["10.7", "9.1"],
    needs: ["protocol"],
    async run(t) {
      const id = t.id();
      const call = meanwhile(t.process.exec({ ...t.sh(`echo yes > started; exec ${SLEEP}`), id }));
      await lineIn(t, "started");
      t.like("the record", await recordOf(t, id), { attached: true, ownerEpoch: 1, input: undefined });
      await t.rejects("a write", write(t, { id }, { data: "x" }));
      t.like("Signal", await t.process.signal({ id }), { delivered: true });
      const record = { status: Status.EXITED, cause: StopCause.UNSPECIFIED, exit: signal(15) };
      t.like("Exec's answer", await call, { record });
      await t.rejects("a stream with a key, after the end", follow(t, id, { ownerKey: NEXT }), "INVALID_STATE");
    },
  },
];

async function expectCopy(t: Context, reader: Reader, text: string): Promise<void> {
  await t.within("the end of cat", reader.finish());
  t.bytes("what cat copied", reader.stdout, text);
}
