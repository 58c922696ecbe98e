// Jobs whose programs end by themselves or by one signal, or never start.
import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import type { OutputEvent } from "@guestwire/client";
import { hasCode } from "../agent-errors.ts";
import { LEDGER_FILE } from "../ledger.ts";
import { assertBytes, type Execution, executionKind, expectFailure, type Kind, numbersUpTo } from "./job.ts";

const KiB = 1024;
/** Signals that end a program without a core dump. 40 is a real-time signal. */
const FATAL_SIGNALS = [1, 9, 10, 12, 13, 14, 15, 40];

export const ENDING_JOBS: Kind[] = [
  executionKind("exec", 100, "once", exec),
  executionKind("exec with input", 20, "once", execWithInput),
  executionKind("script", 8, "once", script),
  executionKind("signal", 8, "once", signal),
  executionKind("pipe", 20, "once", pipe),
  executionKind("terminal", 10, "once", terminal),
  executionKind("detached", 8, "once", detached),
  executionKind("failed start", 6, "never", failedStart),
];

async function exec({ vm, dice, sh }: Execution): Promise<void> {
  const [word, code] = [dice.bytes(dice.size(256)).toString("hex"), dice.between(0, 255)];
  const { stdout, stderr, exit } = await vm.exec(sh(`echo ${word}; echo ${code} >&2; exit ${code}`));
  assertBytes("stdout", stdout, `${word}\n`);
  assertBytes("stderr", stderr, `${code}\n`);
  assert.deepEqual(exit, { kind: "exited", code });
}

async function execWithInput({ vm, dice, sh }: Execution): Promise<void> {
  const stdin = dice.bytes(dice.size(16 * KiB));
  const { stdout, stderr, exit } = await vm.exec({ ...sh("exec cat"), stdin });
  assertBytes("stdout", stdout, stdin);
  assertBytes("stderr", stderr, "");
  assert.deepEqual(exit, { kind: "exited", code: 0 });
}

async function script({ vm, dice, signed }: Execution): Promise<void> {
  const word = dice.bytes(dice.size(4 * KiB)).toString("hex");
  const { stdout, exit } = await vm.execScript(signed(`echo "${word}$1"`), { args: ["a b"] });
  assertBytes("stdout", stdout, `${word}a b\n`);
  assert.deepEqual(exit, { kind: "exited", code: 0 });
}

async function signal({ vm, dice, sh, retryRefused }: Execution): Promise<void> {
  const number = dice.pick(FATAL_SIGNALS);
  const child = await vm.spawn(sh("echo ready; read never"));
  await child.events().next();
  const scope = dice.pick(["process", "process-group", "tree"] as const);
  const delivered = await retryRefused(() => child.kill(number, { scope })).catch(async (error) => {
    // The serving process was killed while it signalled the tree, so the program may or may not have had the signal.
    if (scope !== "tree" || !hasCode(error, "INTERRUPTED")) throw error;
    await retryRefused(() => child.kill(number));
    return true;
  });
  assert.equal(delivered, true);
  const exit = await child.exit;
  assert.equal(exit.kind === "signaled" && exit.signalNumber, number);
  assert.equal((await child.result).status, "exited");
  for await (const _ of child.events());
}

async function pipe({ vm, dice, sh }: Execution): Promise<void> {
  // A few jobs send more than the input's credit, or print more than the output's window, to exercise backpressure.
  const data = dice.bytes(dice.oneIn(100) ? 400 * KiB : dice.size(16 * KiB));
  const zeros = dice.oneIn(1000) ? 5 * KiB * KiB : 0;
  const child = await vm.spawn(
    sh(`echo before >&2; cat; ${zeros ? `head -c ${zeros} /dev/zero;` : ""} echo after >&2`),
  );
  const feed = async (): Promise<void> => {
    const writer = child.stdin.getWriter();
    for (let at = 0, size = 0; at < data.length; at += size) {
      size = 1 + dice.size(256 * KiB);
      await writer.write(data.subarray(at, at + size));
    }
    await writer.close();
  };
  const [stdout, stderr] = await Promise.all([buffer(child.stdout), buffer(child.stderr), feed()]);
  assertBytes("stdout", stdout, Buffer.concat([data], data.length + zeros));
  assertBytes("stderr", stderr, "before\nafter\n");
  assert.deepEqual(await child.exit, { kind: "exited", code: 0 });
}

async function terminal({ vm, dice, sh, retryRefused }: Execution): Promise<void> {
  const [cols, rows, word] = [dice.between(1, 500), dice.between(1, 200), dice.bytes(8).toString("hex")];
  const term = await vm.terminal(sh('read line; stty size; echo "got $line"; exit 7'));
  await retryRefused(() => term.resize(cols, rows));
  await term.write(`${word}\n`);
  assertBytes("the screen", await buffer(term), `${word}\r\n${rows} ${cols}\r\ngot ${word}\r\n`);
  assert.deepEqual(await term.exit, { kind: "exited", code: 7 });
}

/** One client starts a detached execution, and another reads its log. */
export async function detached(execution: Execution, beforeReading?: (id: string) => Promise<void>): Promise<void> {
  const { rig, vm, dice, sh, retryRefused } = execution;
  const last = 1 + dice.size(dice.oneIn(20) ? 16_384 : 1024);
  const { id } = await vm.spawn({ ...sh(`exec seq 1 ${last}`), stdin: false, detached: true });
  await beforeReading?.(id);
  const reader = rig.pickClient(dice);
  const events: OutputEvent[] = [];
  if (dice.oneIn(2)) {
    const readOnly = dice.oneIn(2);
    await retryRefused(async () => {
      for await (const event of (await reader.attach(id, { readOnly })).events()) events.push(event);
    });
  } else {
    for (let done = false; !done; ) {
      const page = await retryRefused(() => reader.executions.readOutput(id, { cursor: events.at(-1)?.cursor }));
      events.push(...page.events);
      done = page.done;
    }
  }
  // Nobody owns this output, so a full budget may evict any of it. Each gap must then say exactly what is missing.
  const wanted = Buffer.from(numbersUpTo(last));
  let at = 0;
  const pieces = events.map((event) => {
    const from = at;
    at += event.stream === "gap" ? event.missingBytes : event.bytes.length;
    return event.stream === "gap" ? wanted.subarray(from, at) : event.bytes;
  });
  assert.equal(at, wanted.length, "the log's length, gaps included");
  assertBytes("the log", Buffer.concat(pieces), wanted);
  if (events.some(({ stream }) => stream === "gap"))
    execution.blameBudget("logs or records evicted", new Error("the log has a gap"));
}

async function failedStart({ vm, dice, sh }: Execution): Promise<void> {
  const [flaw, step, errno] = dice.pick([
    [{ command: "no-such-program" }, "program", "ENOENT"],
    [{ command: `./${LEDGER_FILE}` }, "program", "EACCES"],
    [{ cwd: "/no/such/folder" }, "cwd", "ENOENT"],
    [{ cwd: "/dev/null" }, "cwd", "ENOTDIR"],
  ] as const);
  const start = vm[dice.pick(["exec", "spawn", "terminal"] as const)]({ ...sh(":"), ...flaw });
  const { detail } = await expectFailure(start, "START_FAILED");
  assert.deepEqual([detail.step, detail.errno, detail.started], [step, errno, "no"]);
}
