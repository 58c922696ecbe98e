// Checks an Exec whose output exceeds `max_output_bytes`. By default the backend stops the program. With
// OVERFLOW_TRUNCATE it lets the program finish, keeps the head and tail of each stream, and says what it cut.
import { type Cut, Overflow, Status, StopCause } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { lineIn, seq } from "./support/programs.ts";
import { code } from "./support/records.ts";

const STOPPED = { status: Status.CANCELLED, cause: StopCause.OUTPUT_LIMIT };

export const overflow: Case[] = [
  {
    name: "overflow/at-the-limit-and-past-it",
    rules: ["8.13"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh("printf 12345; printf 67890 >&2");
      const fits = await t.process.exec({ ...command, id: t.id(), maxOutputBytes: 10n });
      t.like("at the limit", fits, { stdout: "12345", stderr: "67890", record: { status: Status.EXITED } });
      const past = await t.process.exec({ ...command, id: t.id(), maxOutputBytes: 9n });
      t.like("one byte past it", past.record, STOPPED);
      t.equal("the bytes kept", past.stdout.length + past.stderr.length, 9);
    },
  },
  {
    name: "overflow/stops-an-endless-program",
    rules: ["8.13"],
    needs: ["protocol"],
    async run(t) {
      const result = await t.process.exec({ ...t.sh("echo $$ > pid; echo head; exec cat /dev/zero"), id: t.id() });
      const stdout = Buffer.alloc(t.limits.execOutputBytes);
      stdout.write("head\n");
      t.like("the answer", result, { record: STOPPED, stdout, stdoutCut: { offset: BigInt(stdout.length) } });
      t.ok("the program is gone", !(await t.alive(await lineIn(t, "pid"))));
    },
  },
  {
    name: "overflow/head-and-tail",
    rules: ["8.14"],
    needs: ["truncate"],
    async run(t) {
      const request = { id: t.id(), maxOutputBytes: 1000n, onOverflow: Overflow.TRUNCATE };
      const all = seq(50_000);
      t.like("the answer", await t.process.exec({ ...t.sh("seq 1 50000; exit 3"), ...request }), {
        record: { status: Status.EXITED, exit: code(3), truncated: true, outputBytes: BigInt(all.length) },
        stdout: Buffer.concat([all.subarray(0, 500), all.subarray(-500)]),
        stdoutCut: { offset: 500n, bytes: BigInt(all.length - 1000) },
        stderrCut: undefined,
      });
      const fits = await t.process.exec({ ...t.sh("printf %1000s x"), ...request, id: t.id() });
      t.like("at the limit", fits, { stdout: "x".padStart(1000), stdoutCut: undefined, record: { truncated: false } });
    },
  },
  {
    name: "overflow/cuts-in-both-streams",
    rules: ["8.14"],
    needs: ["truncate"],
    async run(t) {
      const request = { id: t.id(), maxOutputBytes: 1001n, onOverflow: Overflow.TRUNCATE };
      const result = await t.process.exec({ ...t.sh("seq 1 20000; seq 1 30000 >&2"), ...request });
      t.between("the bytes kept", result.stdout.length + result.stderr.length, 1000, 1001);
      checkCut(t, "stdout", result.stdout, result.stdoutCut, seq(20_000));
      checkCut(t, "stderr", result.stderr, result.stderrCut, seq(30_000));
      t.like("the cuts", result, { stdoutCut: { offset: 251n }, stderrCut: { offset: 250n } });
    },
  },
  {
    name: "overflow/one-line-amid-a-flood",
    rules: ["8.14"],
    needs: ["truncate"],
    async run(t) {
      const request = { maxOutputBytes: 1000n, onOverflow: Overflow.TRUNCATE };
      const all = Buffer.concat([seq(50_000), seq(50_000)]);
      const kept = Buffer.concat([all.subarray(0, 496), all.subarray(-496)]);
      const lineOnStderr = t.sh("seq 50000; echo warning >&2; seq 50000");
      t.like("a flood on stdout", await t.process.exec({ ...lineOnStderr, ...request, id: t.id() }), {
        stdout: kept,
        stderr: "warning\n",
        stderrCut: undefined,
      });
      const lineOnStdout = t.sh("seq 50000 >&2; echo warning; seq 50000 >&2");
      t.like("a flood on stderr", await t.process.exec({ ...lineOnStdout, ...request, id: t.id() }), {
        stdout: "warning\n",
        stderr: kept,
        stdoutCut: undefined,
      });
    },
  },
  {
    name: "overflow/smallest-shares",
    rules: ["8.14"],
    needs: ["truncate"],
    async run(t) {
      const shares: [limit: bigint, script: string, stdout: string, stderr: string][] = [
        [0n, "printf abcdef; printf 123456 >&2", "", ""],
        [1n, "printf abcdef; printf 123456 >&2", "a", ""],
        [7n, "printf abcdef; printf 123456 >&2", "abef", "126"],
        [5n, "printf abcdef", "abcef", ""],
        [5n, "printf 123456 >&2", "", "12356"],
        [8n, "printf abcd; printf 12345 >&2", "abcd", "1245"],
      ];
      for (const [maxOutputBytes, script, stdout, stderr] of shares) {
        const request = { ...t.sh(script), id: t.id(), maxOutputBytes, onOverflow: Overflow.TRUNCATE };
        const wanted = { stdout, stderr, record: { status: Status.EXITED, truncated: true } };
        t.like(`"${script}" under a limit of ${maxOutputBytes}`, await t.process.exec(request), wanted);
      }
    },
  },
];

function checkCut(t: Context, name: string, kept: Uint8Array, cut: Cut | undefined, all: Buffer): void {
  const [offset, bytes] = [Number(cut?.offset ?? 0), Number(cut?.bytes ?? 0)];
  t.bytes(`${name}, given its cut`, kept, Buffer.concat([all.subarray(0, offset), all.subarray(offset + bytes)]));
}
