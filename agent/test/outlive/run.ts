// Runs commands while the serving process is killed again and again. Each step begins some work, and kills the serving
// process in the middle of it. So every part of the work meets a kill, however fast or slow the machine is.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { connect, type VM } from "@guestwire/client";
import { sharedMemoryBytes, type TestAgent } from "@guestwire/testing";
import { Dice } from "@guestwire/testing/dice";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished } from "vitest";
import { COMMANDS, LEDGER_FILE, type Runs, wasCutShort } from "./commands.ts";
import { holdingsOf } from "./holdings.ts";
import { Killer } from "./killer.ts";
import { startCat, startTerminal } from "./streams.ts";

const MiB = 1024 * 1024;
/** The most steps in progress at once: a step begins only when the one this many before it has finished. */
const STEPS_AT_ONCE = 6;
const STEP_MS = 90_000;
const MAX_KILL_DELAY_MS = 64;
/**
 * The agent's id_memory_ms. The client gives up on a start after most of this time, so it must cover several restarts
 * in a row on a busy machine. The run also ends by waiting this long, because each id is charged to the budget until it
 * is forgotten.
 */
const ID_MEMORY_MS = 30_000;
/** The shared memory keeps up to 8 MiB of pages for their next use, and its tables do not shrink. */
const SPARE_SHARED_BYTES = 10 * MiB;

export interface Plan {
  /** Determines every command and every kill, but not their timing relative to each other. */
  seed: number;
  /** Each step has at least one kill. */
  steps: number;
  catBytes: number;
  commands: number;
  stateDir: boolean;
}

export async function runUnderKills(plan: Plan): Promise<void> {
  const { seed, steps } = plan;
  const scriptFolder = folderForTest();
  const args = ["--memory-dir", scriptFolder, "--id-memory-ms", String(ID_MEMORY_MS)];
  const agent = await agentForTest({ args: [...args, ...(plan.stateDir ? ["--state-dir", folderForTest()] : [])] });
  const vm = await connect(agent.target);
  onTestFinished(() => vm.close());
  const { instanceId } = vm.info;
  const idle = { holdings: holdingsOf(agent, scriptFolder), sharedBytes: sharedMemoryBytes(agent.keeperPid) };

  const streams = [await startCat(vm, plan.catBytes, steps), await startTerminal(vm)];
  const killer = new Killer(agent, vm);
  const told = new Map<number, Runs>();
  const work: Promise<unknown>[] = [];
  for (let step = 0, command = 0; step < steps; step++) {
    await work[step - STEPS_AT_ONCE];
    const parts = streams.map((stream, index) => stream.step(new Dice(seed, -1 - 3 * step - index)));
    for (; command < (plan.commands * (step + 1)) / steps; command++) parts.push(runCommand(vm, seed, command, told));
    work.push(bounded(`step ${step}`, parts));
    const dice = new Dice(seed, -3 - 3 * step);
    await setTimeout(dice.between(0, MAX_KILL_DELAY_MS >> dice.between(0, 3)));
    await killer.strike(dice);
  }
  await Promise.all(work);
  await Promise.all(streams.map((stream) => stream.finish()));

  expectLedger(agent, told);
  expect((await vm.refreshInfo()).instanceId).toBe(instanceId);
  expect((await vm.stats()).agent, "nothing but a kill ended a serving process").toMatchObject({
    restarts: killer.kills,
  });
  expect(agent.log.filter((line) => line.includes('"level":"error"'))).toEqual([]);

  for (const { id } of await vm.executions.list()) await vm.executions.release(id);
  await expect.poll(() => holdingsOf(agent, scriptFolder)).toEqual(idle.holdings);
  await expect
    .poll(async () => (await vm.stats()).agent, { timeout: 2 * ID_MEMORY_MS })
    .toMatchObject({ running: 0, finished: 0, budgetUsedBytes: 0 });
  await expect.poll(() => sharedMemoryBytes(agent.keeperPid)).toBeLessThan(idle.sharedBytes + SPARE_SHARED_BYTES);
}

async function runCommand(vm: VM, seed: number, number: number, told: Map<number, Runs>): Promise<void> {
  const dice = new Dice(seed, number);
  const { run } = dice.weighted(COMMANDS);
  const sh = (line: string) => ({ command: "/bin/sh", args: ["-c", `echo ${number} >> ${LEDGER_FILE}; ${line}`] });
  await setTimeout(dice.between(0, MAX_KILL_DELAY_MS / 2));
  try {
    told.set(number, await run({ vm, dice, sh }));
  } catch (cause) {
    if (!wasCutShort(cause)) throw new Error(`command ${number} (${run.name}) went wrong`, { cause });
    told.set(number, "never");
  }
}

/**
 * Waits for a step's parts, and fails with the step's name if they hang. A failure is reported only when a later step
 * awaits the result.
 */
function bounded(name: string, parts: Promise<void>[]): Promise<unknown> {
  const over = new AbortController();
  const pending = new Set(parts.keys());
  const all = Promise.all(parts.map((part, index) => part.then(() => pending.delete(index))));
  const late = setTimeout(STEP_MS, undefined, { signal: over.signal }).then(() => {
    throw new Error(`parts ${[...pending]} of ${name} had not ended after ${STEP_MS} ms`);
  });
  const result = Promise.race([all, late]).finally(() => over.abort());
  result.catch(() => {});
  return result;
}

function expectLedger({ workspace }: TestAgent, told: Map<number, Runs>): void {
  const linesOf = (name: string): string[] => readFileSync(join(workspace, name), "utf8").split("\n").slice(0, -1);
  const signed = linesOf(LEDGER_FILE).map(Number);
  const wrong = [...told].flatMap(([number, runs]) => {
    const count = signed.filter((each) => each === number).length;
    const right = runs === "at most once" ? count <= 1 : count === (runs === "once" ? 1 : 0);
    return right ? [] : `command ${number} ran ${count} times, and had to run ${runs}`;
  });
  expect(wrong).toEqual([]);
  expect(linesOf("long-runs").sort()).toEqual(["cat", "terminal"]);
}
