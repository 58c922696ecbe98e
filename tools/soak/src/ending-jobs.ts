// Programs that end by themselves, or never start.
import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import type { OutputEvent } from "@guestwire/client";
import { assertBytes, type Job, type Kind } from "./job.ts";
import { LEDGER_FILE, type Runs } from "./ledger.ts";

const KiB = 1024;
/** None of them dumps core. */
const FATAL_SIGNALS = [1, 9, 10, 12, 13, 14, 15, 40];

export const ENDING_JOBS: Kind[] = [
  { name: "exec", weight: 24, run: exec },
  { name: "script", weight: 4, run: script },
  { name: "signal", weight: 4, run: signal },
  { name: "pipe", weight: 16, run: pipe },
  { name: "terminal", weight: 10, run: terminal },
  { name: "detached", weight: 5, run: detached },
  { name: "failed start", weight: 8, run: failedStart },
];

async function exec({ vm, dice, sh }: Job): Promise<Runs> {
  const [stdin, code] = [dice.bytes(dice.size(16 * KiB)), dice.between(0, 255)];
  const { stdout, stderr, exit } = await vm.exec({ ...sh(`cat; echo ${code} >&2; exit ${code}`), stdin });
  assertBytes("stdout", stdout, stdin);
  assertBytes("stderr", stderr, `${code}\n`);
  assert.deepEqual(exit, { kind: "exited", code });
  return "once";
}

async function script({ vm, dice, sh }: Job): Promise<Runs> {
  const word = dice.bytes(dice.size(4 * KiB)).toString("hex");
  const { stdout, exit } = await vm.execScript(sh(`echo "${word}$1"`).args[1] as string, { args: ["a b"] });
  assertBytes("stdout", stdout, `${word}a b\n`);
  assert.deepEqual(exit, { kind: "exited", code: 0 });
  return "once";
}

async function signal({ vm, dice, sh }: Job): Promise<Runs> {
  const number = dice.pick(FATAL_SIGNALS);
  const child = await vm.spawn(sh("echo ready; read never"));
  await child.events().next();
  const scope = dice.pick(["process", "process-group", "tree"] as const);
  const delivered = await child.kill(number, { scope }).catch(async (error) => {
    // The serving process was killed while it signalled the tree, so the program may or may not have had the signal.
    if (scope !== "tree" || error.code !== "INTERRUPTED") throw error;
    await child.kill(number);
    return true;
  });
  assert.equal(delivered, true);
  const exit = await child.exit;
  assert.equal(exit.kind === "signaled" && exit.signalNumber, number);
  assert.equal((await child.result).status, "exited");
  for await (const _ of child.events());
  return "once";
}

async function pipe({ vm, dice, sh }: Job): Promise<Runs> {
  // A few pass the input's credit, or the output's window. More would leave every job queueing behind their bytes.
  const data = dice.bytes(dice.oneIn(100) ? 400 * KiB : dice.size(16 * KiB));
  const zeros = dice.oneIn(500) ? 5 * KiB * KiB : 0;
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
  return "once";
}

async function terminal({ vm, dice, sh }: Job): Promise<Runs> {
  const [cols, rows, word] = [dice.between(1, 500), dice.between(1, 200), dice.bytes(8).toString("hex")];
  const term = await vm.terminal(sh('read line; stty size; echo "got $line"; exit 7'));
  await term.resize(cols, rows);
  await term.write(`${word}\n`);
  assertBytes("the screen", await buffer(term), `${word}\r\n${rows} ${cols}\r\ngot ${word}\r\n`);
  assert.deepEqual(await term.exit, { kind: "exited", code: 7 });
  return "once";
}

/** One client starts it, and another reads it. */
async function detached({ rig, vm, dice, sh }: Job): Promise<Runs> {
  const last = 1 + dice.size(16_384);
  const { id } = await vm.spawn({ ...sh(`seq 1 ${last}`), stdin: false, detached: true });
  const reader = dice.pick(rig.clients);
  const events: OutputEvent[] = [];
  if (dice.oneIn(2)) {
    for await (const event of (await reader.attach(id, { readOnly: dice.oneIn(2) })).events()) events.push(event);
  } else {
    for (let done = false; !done; ) {
      const page = await reader.executions.readOutput(id, { cursor: events.at(-1)?.cursor });
      events.push(...page.events);
      done = page.done;
    }
  }
  const numbers = Array.from({ length: last }, (_, index) => `${index + 1}\n`).join("");
  if (events.some(({ stream }) => stream === "gap")) {
    const used = (await rig.direct.stats()).agent.budgetUsedBytes;
    assert.fail(`its log has a gap, with ${used} of the budget's ${vm.info.limits.memoryBudgetBytes} bytes in use`);
  }
  assertBytes("the log", Buffer.concat(events.map(({ bytes }) => bytes)), numbers);
  return "once";
}

async function failedStart({ vm, dice, sh }: Job): Promise<Runs> {
  const [flaw, step, errno] = dice.pick([
    [{ command: "no-such-program" }, "program", "ENOENT"],
    [{ command: `./${LEDGER_FILE}` }, "program", "EACCES"],
    [{ cwd: "/no/such/folder" }, "cwd", "ENOENT"],
    [{ cwd: "/dev/null" }, "cwd", "ENOTDIR"],
  ] as const);
  const start = vm[dice.pick(["exec", "spawn", "terminal"] as const)]({ ...sh(":"), ...flaw });
  const { code, detail } = await start.then(
    () => assert.fail("it started"),
    (error) => error,
  );
  assert.deepEqual([code, detail.step, detail.errno, detail.started], ["START_FAILED", step, errno, "no"]);
  return "never";
}
