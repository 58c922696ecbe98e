// Checks exactly when an Exec is stopped for exceeding `max_output_bytes`, and what its answer then says.
import { AfterExit, type ExecResponse, Overflow, Status, StopCause } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { IDLE, longGrace, MiB, READY, range, SLEEP, seq } from "./support/programs.ts";
import { code } from "./support/records.ts";

const STOPPED = { status: Status.CANCELLED, cause: StopCause.OUTPUT_LIMIT };
const WHOLE = { stdoutCut: undefined, stderrCut: undefined };

/** A script that exits at once, leaving a child that prints 20 bytes just after that exit. */
const PRINT_AFTER_THE_EXIT = `(while grep -qs '^State:.[^ZX]' /proc/$$/status; do :; done; sleep 0.02; printf %20s x) &`;
const CUT_AFTER_THE_EXIT = {
  stdout: { length: 10 },
  stdoutCut: { offset: 10n },
  record: { ...STOPPED, exit: code(0), succeeded: false },
};

export const overflowStops: Case[] = [
  {
    name: "overflow/on-stderr",
    rules: ["8.13"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(`seq 5000 >&2; exec ${SLEEP}`), id: t.id(), onOverflow: Overflow.STOP };
      const call = t.process.exec({ ...request, maxOutputBytes: 1001n });
      const answer = await t.within("the stop of a program that overflows on stderr", call);
      t.like("the answer", answer, { record: STOPPED, stdout: "", stdoutCut: undefined });
      t.bytes("the head of stderr", answer.stderr.subarray(0, 1001), seq(5000).subarray(0, 1001));
      t.like("its cut", answer, { stderr: { length: 1001 }, stderrCut: { offset: 1001n } });
    },
  },
  {
    name: "overflow/by-one-byte-of-a-running-program",
    rules: ["8.13"],
    needs: ["protocol"],
    async run(t) {
      const exec = (script: string) => t.process.exec({ ...t.sh(script), id: t.id(), maxOutputBytes: 10n });
      const [fits, past] = await Promise.all([
        exec("printf 12345; printf 67890 >&2; sleep 0.2; exit 3"),
        t.within(
          "the stop of a program that is silent after one byte too many",
          exec(`printf 1234567890; sleep 0.1; printf x; exec ${SLEEP}`),
        ),
      ]);
      t.like("one that runs on at the limit", fits, {
        ...WHOLE,
        record: { status: Status.EXITED, exit: code(3), truncated: false },
      });
      t.like("one that passes it", past, {
        record: STOPPED,
        stdout: "1234567890",
        stdoutCut: { offset: 10n, bytes: 1n },
      });
    },
  },
  {
    name: "overflow/limit-of-zero",
    rules: ["8.13"],
    needs: ["protocol"],
    async run(t) {
      const exec = (script: string) => t.process.exec({ ...t.sh(script), id: t.id(), maxOutputBytes: 0n });
      t.like("a silent program", await exec("exit 3"), { record: { status: Status.EXITED, exit: code(3) } });
      t.like("one that prints a byte", await exec("printf x"), { record: STOPPED, stdout: "" });
    },
  },
  {
    name: "overflow/default-and-largest-limit",
    rules: ["8.13"],
    needs: ["protocol"],
    async run(t) {
      const { execOutputBytes, maxExecOutputBytes } = t.limits;
      if (execOutputBytes > 16 * MiB)
        t.unsupported(`exec_output_bytes is ${execOutputBytes}, which is too much to fill`);
      const exec = (bytes: number, maxOutputBytes?: bigint) =>
        t.process.exec({ ...t.sh(`printf x >&2; head -c ${bytes - 1} /dev/zero`), id: t.id(), maxOutputBytes });
      const whole = (bytes: number) => ({ ...WHOLE, stdout: { length: bytes - 1 }, record: { status: Status.EXITED } });
      t.like("the default limit, filled exactly", await exec(execOutputBytes), whole(execOutputBytes));
      t.like("one byte more", (await exec(execOutputBytes + 1)).record, STOPPED);
      if (maxExecOutputBytes === execOutputBytes) return;
      const raised = await exec(execOutputBytes + 1, BigInt(maxExecOutputBytes));
      t.like("that much under the largest limit", raised, whole(execOutputBytes + 1));
    },
  },
  {
    name: "overflow/is-never-success",
    rules: ["8.13", "5.13"],
    needs: ["protocol"],
    async run(t) {
      const script = `trap "exit 0" TERM; trap "" PIPE; exec 2>/dev/null; printf %20s x; ${IDLE}`;
      const request = { ...t.sh(script), id: t.id(), maxOutputBytes: 10n, killGraceMs: longGrace(t) };
      const answer = await t.within("the stop", t.process.exec(request));
      t.like("the record", answer.record, { ...STOPPED, exit: code(0), succeeded: false });
      const { stdout, stdoutCut } = answer;
      t.like("the same Exec again", await t.process.exec(request), { stdout, stdoutCut, record: STOPPED });
    },
  },
  {
    name: "overflow/just-after-the-exit",
    rules: ["8.13"],
    needs: ["protocol"],
    async run(t) {
      // Under LEAVE a backend need not wait for the child's output. But if it does read that output, the limit applies.
      for (const _ of range(1, 5)) {
        const answer = await t.process.exec({ ...t.sh(PRINT_AFTER_THE_EXIT), id: t.id(), maxOutputBytes: 10n });
        if (answer.stdout.length > 0) return t.like("the answer", answer, CUT_AFTER_THE_EXIT);
        t.like("an answer without the child's output", answer, { ...WHOLE, record: { status: Status.EXITED } });
      }
    },
  },
  {
    name: "overflow/by-a-child-that-is-waited-for",
    rules: ["8.13", "5.8", "5.9"],
    needs: ["exec"],
    async run(t) {
      const exec = (script: string, afterExit: AfterExit) =>
        t.process.exec({ ...t.sh(script), id: t.id(), afterExit, maxOutputBytes: 10n, killGraceMs: longGrace(t) });
      t.like("under FOLLOW", await exec(PRINT_AFTER_THE_EXIT, AfterExit.FOLLOW), CUT_AFTER_THE_EXIT);
      const lastWords = `(trap "printf %20s x; exit" TERM; exec 2>/dev/null; ${READY}; ${IDLE}) &
        until [ -e ready ]; do sleep 0.02; done`;
      t.like("in the grace under KILL", await exec(lastWords, AfterExit.KILL), CUT_AFTER_THE_EXIT);
    },
  },
  {
    name: "overflow/stands-against-the-deadline",
    rules: ["8.13", "6.1"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh(`trap "" TERM PIPE; printf %20s x; exec ${SLEEP}`);
      // The overflow must come before the deadline. If a slow machine makes it late, try again with a later deadline.
      for (const timeoutMs of [300, 1200, 5000].map(t.patience)) {
        const killGraceMs = Math.min(timeoutMs + 200, longGrace(t));
        const { record } = await t.process.exec({
          ...command,
          id: t.id(),
          maxOutputBytes: 10n,
          timeoutMs,
          killGraceMs,
        });
        if (record?.cause !== StopCause.TIMEOUT) return t.like("the record", record, STOPPED);
      }
      t.fail("the cause when the deadline passes in the grace of an overflow", "OUTPUT_LIMIT", "TIMEOUT, three times");
    },
  },
  {
    name: "overflow/counts-every-byte",
    rules: ["8.18"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      // The program ignores SIGTERM and prints less than a pipe holds, so it prints everything no matter when the stop
      // begins.
      const command = t.sh('trap "" TERM; printf %3000s x; printf %2000s y >&2');
      const exec = (maxOutputBytes: bigint) => t.process.exec({ ...command, id: t.id(), maxOutputBytes });
      t.like("with no overflow", await exec(5000n), { ...WHOLE, record: { outputBytes: 5000n, truncated: false } });
      for (const limit of [4999n, 2500n, 100n]) {
        const answer = await exec(limit);
        t.like(`the record under a limit of ${limit}`, answer.record, { ...STOPPED, truncated: true });
        t.equal("the bytes kept", BigInt(answer.stdout.length + answer.stderr.length), limit);
        checkCounts(t, answer);
      }
    },
  },
];

function checkCounts(t: Context, { record, stdout, stderr, stdoutCut, stderrCut }: ExecResponse): void {
  const cutBytes = (stdoutCut?.bytes ?? 0n) + (stderrCut?.bytes ?? 0n);
  t.ok("the cuts say that bytes are missing", cutBytes > 0n, { stdoutCut, stderrCut });
  t.equal(
    "output_bytes, against the bytes kept and cut",
    record?.outputBytes,
    BigInt(stdout.length + stderr.length) + cutBytes,
  );
  const streams = [
    ["stdout", stdout, stdoutCut, 3000],
    ["stderr", stderr, stderrCut, 2000],
  ] as const;
  for (const [name, kept, cut, printed] of streams) {
    t.between(`the bytes of ${name} that were kept or cut`, kept.length + Number(cut?.bytes ?? 0), 0, printed);
    if (cut) t.equal(`the offset of the cut in ${name}`, cut.offset, BigInt(kept.length));
  }
}
