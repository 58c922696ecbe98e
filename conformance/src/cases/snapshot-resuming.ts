// Checks how a backend detects a reader that resumes with output which a restore has undone. It must refuse a cursor
// beyond what it has sent, and a `received_tail` whose hash does not match the log.
import { AckMode, fnv1a, MAX_TAIL_BYTES } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { GATE, openGate, SLEEP } from "./support/programs.ts";
import { attach, follow, OWNER, start } from "./support/reader.ts";
import { recordOf, recordWhen, spawnOwned } from "./support/records.ts";

const MANUAL = { ackMode: AckMode.MANUAL };

function resumingCase(name: string, run: Case["run"], needs: Case["needs"] = []): Case {
  return { name: `snapshots/${name}`, rules: ["22.5"], needs: ["snapshots", ...needs], run };
}

/** The `received_tail` of a reader whose output ends with `data`. */
const tailOf = (data: Uint8Array) => ({ bytes: data.length, fnv1a: fnv1a([data]) });

export const snapshotResuming: Case[] = [
  resumingCase(
    "one-byte-past-what-was-sent",
    async (t) => {
      const { id } = await spawnOwned(t, t.sh(`printf 0123456789; ${SLEEP}`));
      await recordWhen(t, "the output", id, ({ outputBytes }) => outputBytes === 10n);
      await t.rejects("when nothing was sent", follow(t, id, { cursor: 1n, resumes: true }), "INTERRUPTED");
      const { cursor } = await t.process.readOutput({ id, maxBytes: 4 });
      await t.rejects("after a ReadOutput", follow(t, id, { cursor: cursor + 1n, resumes: true }), "INTERRUPTED");
      const reader = await follow(t, id, { cursor, resumes: true });
      t.equal("a stream from where that ended", await reader.untilText("9"), "0123456789".slice(Number(cursor)));
      await follow(t, id, { ownerKey: OWNER, resumes: true });
    },
    ["records"],
  ),
  resumingCase("tails-of-every-size", async (t) => {
    const script = `printf '\\377\\200'; seq 1 1500; printf '\\376'; ${SLEEP}`;
    const first = await start(t, t.sh(script), MANUAL);
    await first.until("the output", () => first.stdout.at(-1) === 0xfe);
    const log = first.stdout;
    const resume = (cursor: number, tail: Uint8Array, resumes = true) =>
      follow(t, first.id, { cursor: BigInt(cursor), resumes, receivedTail: tailOf(tail) });
    for (const [from, to] of [
      [0, 2],
      [100, 100 + MAX_TAIL_BYTES],
      [log.length - 1, log.length],
    ] as const) {
      const tail = log.subarray(from, to);
      (await resume(to, tail)).close();
      const other = tail.map((byte, index) => (index === 0 ? byte ^ 1 : byte));
      await t.rejects(`bytes ${from} to ${to}, of which the first differs`, resume(to, other), "INTERRUPTED");
      await t.rejects("the same without `resumes`", resume(to, other, false), "INTERRUPTED");
    }
    const tooLong = resume(log.length, log.subarray(-MAX_TAIL_BYTES - 1));
    await t.rejects("a tail of 4,097 bytes", tooLong, "INVALID_ARGUMENT");
  }),
  resumingCase("a-tail-that-is-no-longer-kept", async (t) => {
    const first = await start(t, { ...t.sh(`printf foobar; ${GATE}; printf rest`), retainBytes: 0n }, MANUAL);
    await first.untilText("foobar");
    await t.process.ack({ ...first.owner, cursor: 4n });
    const receivedTail = tailOf(first.stdout);
    const second = await follow(t, first.id, { ownerKey: OWNER, cursor: 6n, resumes: true, receivedTail });
    await openGate(t);
    t.equal("the rest", await second.untilText("rest"), "rest");
  }),
  resumingCase("a-refusal-changes-nothing", async (t) => {
    const owner = await start(t, t.sh(`printf foobar; ${GATE}; printf rest; ${SLEEP}`), MANUAL);
    await owner.untilText("foobar");
    const open = { cursor: 6n, resumes: true, receivedTail: tailOf(Buffer.from("others")) };
    await t.rejects("the owner", follow(t, owner.id, { ...open, ownerKey: OWNER }), "INTERRUPTED");
    const takeover = { ...open, ownerKey: "second-owner", takeover: true };
    await t.rejects("a takeover", follow(t, owner.id, takeover), "INTERRUPTED");
    if (t.has("attach") && t.wire.http === "2") {
      const value = { ...takeover, execution: { case: "id", value: owner.id } } as const;
      await t.rejects("a takeover by Attach", attach(t, { case: "open", value }), "INTERRUPTED");
    }
    t.like("the record", await recordOf(t, owner.id), { acknowledged: 0n, ownerEpoch: 1 });
    await openGate(t);
    t.equal("the owner's first stream", await owner.untilText("rest"), "foobarrest");
  }),
  resumingCase("a-repeated-start", async (t) => {
    const fields = { ...t.sh(`printf foobar; ${SLEEP}`), id: t.id() };
    await (await start(t, fields, MANUAL)).untilText("foobar");
    const resume = (tail: string) =>
      start(t, fields, { ...MANUAL, cursor: 6n, resumes: true, receivedTail: tailOf(Buffer.from(tail)) });
    await t.rejects("with other bytes", resume("baz"), "INTERRUPTED");
    await resume("bar");
  }),
];
