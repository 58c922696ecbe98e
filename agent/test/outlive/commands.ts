// Short commands whose output and ending are known. Each first appends a line to a ledger file, which shows how often
// it ran.
import { buffer } from "node:stream/consumers";
import type { Program, VM } from "@guestwire/client";
import type { Dice } from "@guestwire/testing/dice";
import { expect } from "vitest";

const KiB = 1024;
const SLEEP = "sleep 3600";
/** None of these signals dumps core. The last three are real-time signals. */
const FATAL_SIGNALS = [1, 9, 10, 13, 15, 34, 40, 64];

export const LEDGER_FILE = "ledger";

export interface Job {
  vm: VM;
  dice: Dice;
  /** Returns a shell command that appends its line to the ledger, and then runs `line`. */
  sh(line: string): Program & { args: string[] };
}

/**
 * How often the program must appear in the ledger. A program that was stopped early may not have reached its first
 * line.
 */
export type Runs = "once" | "never" | "at most once";

export const COMMANDS: { weight: number; run(job: Job): Promise<Runs> }[] = [
  { weight: 6, run: exitCode },
  { weight: 3, run: deathBySignal },
  { weight: 4, run: execWithInput },
  { weight: 2, run: script },
  { weight: 2, run: truncated },
  { weight: 4, run: streamed },
  { weight: 2, run: detached },
  { weight: 2, run: signalled },
  { weight: 2, run: timedOut },
  { weight: 2, run: cancelled },
  { weight: 2, run: failedStart },
  { weight: 2, run: daemon },
];

/** A random sleep, so that some programs end while no serving process is running. */
function pause(dice: Dice): string {
  return dice.oneIn(2) ? ":" : `sleep ${dice.between(1, 300) / 1000}`;
}

function numbers(last: number): Buffer {
  return Buffer.from(Array.from({ length: last }, (_, index) => `${index + 1}\n`).join(""));
}

function expectBytes(what: string, actual: Uint8Array, wanted: Uint8Array | string): void {
  const [got, due] = [Buffer.from(actual), Buffer.from(wanted)];
  if (got.equals(due)) return;
  let at = 0;
  while (got[at] === due[at]) at++;
  const excerpt = (bytes: Buffer): string =>
    `${bytes.length} bytes, at ${at}: ${bytes.toString("latin1", at, at + 40)}`;
  expect(excerpt(got), what).toBe(excerpt(due));
}

async function exitCode({ vm, dice, sh }: Job): Promise<Runs> {
  const code = dice.between(0, 255);
  const result = await vm.exec(sh(`echo a; echo b >&2; ${pause(dice)}; echo c; echo d >&2; exit ${code}`));
  expectBytes("stdout", result.stdout, "a\nc\n");
  expectBytes("stderr", result.stderr, "b\nd\n");
  expect(result).toMatchObject({ exit: { kind: "exited", code }, truncated: false, record: { outputBytes: 8 } });
  return "once";
}

async function deathBySignal({ vm, dice, sh }: Job): Promise<Runs> {
  const signalNumber = dice.pick(FATAL_SIGNALS);
  const { stdout, exit } = await vm.exec(sh(`${pause(dice)}; echo last words; kill -${signalNumber} $$`));
  expectBytes("stdout", stdout, "last words\n");
  expect(exit).toMatchObject({ kind: "signaled", signalNumber });
  return "once";
}

async function execWithInput({ vm, dice, sh }: Job): Promise<Runs> {
  const stdin = dice.bytes(dice.oneIn(3) ? dice.between(0, 600 * KiB) : dice.size(16 * KiB));
  const { stdout, exit } = await vm.exec({ ...sh(`${pause(dice)}; cat; exit 3`), stdin });
  expectBytes("stdout", stdout, stdin);
  expect(exit).toEqual({ kind: "exited", code: 3 });
  return "once";
}

/**
 * Runs a script. The shell reads the script's file as it goes, so the agent must keep that file until the script ends.
 */
async function script({ vm, dice, sh }: Job): Promise<Runs> {
  const line = sh(`${pause(dice)}; test -r "$0" && echo "$1"`).args[1] as string;
  expectBytes("stdout", (await vm.execScript(line, { args: ["a b"] })).stdout, "a b\n");
  return "once";
}

async function truncated({ vm, dice, sh }: Job): Promise<Runs> {
  const [last, half] = [dice.between(30_000, 100_000), 1 + dice.size(64 * KiB)];
  const line = `seq 1 20000; ${pause(dice)}; seq 20001 ${last}`;
  const result = await vm.exec({ ...sh(line), maxOutputBytes: 2 * half, onOverflow: "truncate" });
  const all = numbers(last);
  expectBytes("stdout", result.stdout, Buffer.concat([all.subarray(0, half), all.subarray(-half)]));
  expect(result).toMatchObject({ exit: { code: 0 }, stdoutCut: { offset: half, bytes: all.length - 2 * half } });
  return "once";
}

async function streamed({ vm, dice, sh }: Job): Promise<Runs> {
  const stdin = dice.bytes(dice.size(512 * KiB));
  const child = await vm.spawn({ ...sh(`echo before >&2; ${pause(dice)}; cat; seq 1 5000 >&2; exit 5`), stdin });
  const [stdout, stderr] = await Promise.all([buffer(child.stdout), buffer(child.stderr)]);
  expectBytes("stdout", stdout, stdin);
  expectBytes("stderr", stderr, `before\n${numbers(5000)}`);
  expect(await child.result).toMatchObject({ status: "exited", exit: { code: 5 }, truncated: false });
  return "once";
}

async function detached({ vm, dice, sh }: Job): Promise<Runs> {
  const last = 101 + dice.size(50_000);
  const start = { ...sh(`seq 1 100; ${pause(dice)}; seq 101 ${last}`), stdin: false, detached: true };
  const { id } = await vm.spawn(start);
  expect(await vm.executions.wait(id)).toMatchObject({ status: "exited", exit: { code: 0 } });
  expectBytes("the log", await buffer((await vm.attach(id, { readOnly: true })).stdout), numbers(last));
  return "once";
}

/**
 * Sends signals to a Perl program that counts them. Real-time signals are queued and never merged, so one that was sent
 * twice would be counted twice.
 */
async function signalled({ vm, dice, sh }: Job): Promise<Runs> {
  const count = dice.between(1, 4);
  const program =
    '$SIG{NUM40} = sub { syswrite STDOUT, "x" }; syswrite STDOUT, ">"; 1 until defined sysread STDIN, $_, 1';
  const child = await vm.spawn(sh(`PERL_SIGNALS=unsafe exec perl -e '${program}'`));
  const events = child.events();
  let seen = "";
  const read = async (bytes: number): Promise<void> => {
    while (seen.length < bytes) {
      const { done, value } = await events.next();
      if (done) return;
      seen += Buffer.from(value.bytes);
    }
  };
  for (let sent = 0; sent < count; sent++) {
    await read(1 + sent);
    expect(await child.kill(40, { scope: dice.pick(["process", "process-group"] as const) })).toBe(true);
  }
  await read(1 + count);
  await child.stdin.close();
  await read(Infinity);
  expect([seen, await child.exit]).toEqual([`>${"x".repeat(count)}`, { kind: "exited", code: 0 }]);
  return "once";
}

async function timedOut({ vm, dice, sh }: Job): Promise<Runs> {
  const line = dice.pick([`exec ${SLEEP}`, `${SLEEP} & wait`, `trap '' TERM; ${SLEEP}`]);
  const start = { ...sh(line), timeoutMs: dice.between(1, 400), killGraceMs: dice.size(256) };
  const error = await vm.exec(start).catch((reason) => reason);
  if (error.code !== "TIMED_OUT") throw error;
  if (error.detail.started === "no") return "never";
  expect(error.detail.result.record).toMatchObject({ status: "timed_out", cause: "timeout", hasSurvivors: false });
  return "at most once";
}

async function cancelled({ vm, dice, sh }: Job): Promise<Runs> {
  const ignoresTerm = dice.oneIn(2);
  const line = `${ignoresTerm ? "trap '' TERM;" : ""} (setsid ${SLEEP} &); echo ready; exec ${SLEEP}`;
  const child = await vm.spawn({ ...sh(line), killGraceMs: ignoresTerm ? dice.between(0, 400) : 60_000 });
  await child.events().next();
  const exit = { kind: "signaled", signalNumber: ignoresTerm ? 9 : 15 };
  expect(await child.cancel()).toMatchObject({ status: "cancelled", cause: "cancel", exit, hasSurvivors: false });
  expect(await child.events().next()).toMatchObject({ done: true });
  return "once";
}

async function failedStart({ vm, dice, sh }: Job): Promise<Runs> {
  const [flaw, step] = dice.pick([
    [{ command: "no-such-program" }, "program"],
    [{ cwd: "/no/such/folder" }, "cwd"],
  ] as const);
  const error = await vm[dice.pick(["exec", "spawn"] as const)]({ ...sh(":"), ...flaw }).catch((reason) => reason);
  if (error.detail?.step !== step) throw error;
  expect(error).toMatchObject({ code: "START_FAILED", detail: { errno: "ENOENT", started: "no" } });
  return "never";
}

/** Starts a daemon that prints after its execution has ended, and lives until it is cancelled. */
async function daemon({ vm, dice, sh }: Job): Promise<Runs> {
  const gate = `gate-${dice.bytes(8).toString("hex")}`;
  const line = `mkfifo ${gate}; ${dice.pick(["", "setsid "])}sh -c ': < ${gate}; echo later; exec ${SLEEP}' & echo up`;
  const { stdout, record } = await vm.exec(sh(line));
  expectBytes("stdout", stdout, "up\n");
  expect(record).toMatchObject({ status: "exited", hasSurvivors: true, outputLeftOpen: true });
  await openGate(vm, gate);
  const later = async (): Promise<string> => {
    const { events } = await vm.executions.readOutput(record.id, { cursor: 3 });
    return Buffer.concat(events.map(({ bytes }) => bytes)).toString();
  };
  await expect.poll(later, { timeout: 60_000 }).toBe("later\n");
  expect(await vm.executions.get(record.id)).toMatchObject({ hasSurvivors: true });
  expect(await vm.executions.cancel(record.id)).toMatchObject({ status: "exited", hasSurvivors: false });
  return "once";
}

async function openGate(vm: VM, gate: string): Promise<void> {
  const opening = (): Promise<unknown> => vm.exec({ command: "sh", args: ["-c", `: > ${gate}`] });
  await opening().catch((error) => (wasCutShort(error) ? openGate(vm, gate) : Promise.reject(error)));
}

/** Whether a start failed only because the serving process died during it. Its program must then never have run. */
export function wasCutShort(error: unknown): boolean {
  const { code, detail } = error as { code?: string; detail?: { errno?: string; started?: string } };
  return code === "START_FAILED" && detail?.errno === "ECANCELED" && detail.started === "no";
}
