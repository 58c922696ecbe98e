// Checks how much of an attached execution's output stays readable after its owner has acknowledged it
// (`retain_bytes`), and that a reader is told of the part that is gone.
import { AckMode } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { flood } from "./support/flood.ts";
import { KiB, MiB } from "./support/programs.ts";
import { follow, OWNER, type Start, start } from "./support/reader.ts";
import { recordOf } from "./support/records.ts";

export const history: Case[] = [
  {
    name: "history/keeps-the-newest",
    rules: ["8.11", "8.8"],
    needs: ["protocol"],
    async run(t) {
      const program = flood(t, 2 * MiB, "stderr");
      const retainBytes = Math.min(100_001, t.limits.maxRetainBytes);
      const id = await runAndAcknowledge(t, { ...program.command, retainBytes: BigInt(retainBytes) });
      const { retainedFrom, outputBytes, truncated } = await recordOf(t, id);
      t.between("the bytes kept", outputBytes - retainedFrom, retainBytes, program.output.length);
      t.equal("truncated, when all was acknowledged and no reader has had a gap", truncated, false);
      const stderr = program.output.subarray(Number(retainedFrom));
      for (const missing of retainedFrom > 0n ? [0n, 1n, retainedFrom] : [0n]) {
        const reader = await follow(t, id, { cursor: retainedFrom - missing });
        t.like(`the final record after a gap of ${missing}`, await reader.finish(), { truncated: missing > 0n });
        t.like(`a stream from ${missing} bytes before retained_from`, reader, { missing, stderr, stdout: "" });
      }
    },
  },
  {
    name: "history/drops-the-rest",
    rules: ["8.19", "8.11"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      // Zero must not be taken for a field that was left out.
      for (const retainBytes of [0n, 1000n]) {
        const id = await runAndAcknowledge(t, { ...t.sh(`head -c ${1.5 * MiB} /dev/zero`), retainBytes });
        const { retainedFrom, outputBytes } = await recordOf(t, id);
        const most = Number(retainBytes) + MiB;
        t.between(`the bytes kept, of ${retainBytes} asked for`, outputBytes - retainedFrom, Number(retainBytes), most);
        const owner = await follow(t, id, { ownerKey: OWNER });
        t.like("the final record of an owner that asks for what is gone", await owner.finish(), { truncated: true });
        t.equal("its gap", owner.missing, retainedFrom);
      }
    },
  },
  {
    name: "history/keeps-the-streams-apart",
    rules: ["8.2", "8.11"],
    needs: ["protocol"],
    async run(t) {
      const retainBytes = BigInt(Math.min(200_000, t.limits.maxRetainBytes));
      const print = (bytes: number, fd: number): string => `head -c ${bytes} /dev/zero | tr '\\0' ${fd} >&${fd}`;
      for (const [old, recent] of [
        [1, 2],
        [2, 1],
      ] as const) {
        const script = [print(1.5 * MiB, old), print(3000, recent), print(500, old), print(70, recent)].join("; ");
        const reader = await follow(t, await runAndAcknowledge(t, { ...t.sh(script), retainBytes }));
        await reader.finish();
        t.between("the bytes kept", reader.cursor - reader.missing, Number(retainBytes), Infinity);
        t.bytes("stdout, after old output was dropped", reader.stdout, "1".repeat(reader.stdout.length));
        t.bytes("stderr, after old output was dropped", reader.stderr, "2".repeat(reader.stderr.length));
      }
    },
  },
  {
    name: "history/defaults",
    rules: ["8.11"],
    needs: ["protocol"],
    async run(t) {
      const { retainBytes, detachedRetainBytes, maxRetainBytes } = t.limits;
      const beyondTheDefault = retainBytes + MiB + 64 * KiB;
      const starts: [what: string, fields: Start, bytes: number][] = [
        ["a start with no id", { id: "", neverAbandon: true }, retainBytes],
        ["a start with a chosen id", {}, Math.min(detachedRetainBytes, beyondTheDefault)],
        [
          "a start that asks for the most",
          { retainBytes: BigInt(maxRetainBytes) },
          Math.min(maxRetainBytes, beyondTheDefault),
        ],
      ];
      for (const [what, fields, limit] of starts) {
        const bytes = Math.min(limit, 8 * MiB);
        const id = await runAndAcknowledge(t, { ...t.sh(`head -c ${bytes} /dev/zero`), ...fields });
        t.like(`the record of ${what}`, await recordOf(t, id), { outputBytes: BigInt(bytes), retainedFrom: 0n });
      }
    },
  },
];

/** Returns the execution's id once its owner has read and acknowledged all of its output. */
async function runAndAcknowledge(t: Context, fields: Start): Promise<string> {
  const reader = await start(t, fields, { ackMode: AckMode.AUTO });
  await reader.finish();
  await t.process.ack({ ...reader.owner, cursor: reader.cursor });
  return reader.id;
}
