// Programs that would run for ever, each stopped in another way. The census finds any process that escaped.
import assert from "node:assert/strict";
import { connect, type ExecutionRecord, type VM, VMError } from "@guestwire/client";
import type { Dice } from "@guestwire/testing/dice";
import { assertBytes, type Job, type Kind } from "./job.ts";
import type { Runs } from "./ledger.ts";

const SLEEP = "sleep 3600";
/** A new connection waits behind all that a thousand jobs have asked for. */
const CONNECT_MS = 120_000;

export const STOPPED_JOBS: Kind[] = [
  { name: "timeout", weight: 6, run: timeout },
  { name: "cancel", weight: 6, run: cancel },
  { name: "abort", weight: 5, run: abort },
  { name: "overflow", weight: 2, run: overflow },
  { name: "survivor", weight: 3, run: survivor },
  { name: "abandon", weight: 1, run: abandon },
];

function endless(dice: Dice): string {
  return dice.pick([
    `exec ${SLEEP}`,
    `${SLEEP} & ${SLEEP} & wait`,
    `trap '' TERM; ${SLEEP}`,
    `(setsid ${SLEEP} &); exec ${SLEEP}`,
    "kill -STOP $$",
  ]);
}

async function refusal(call: Promise<unknown>, code: string): Promise<VMError> {
  const error = await call.then(
    () => assert.fail(`it succeeded, and had to fail with ${code}`),
    (reason: unknown) => reason,
  );
  if (error instanceof VMError && error.code === code) return error;
  throw error;
}

function assertStopped({ status, cause, survivors }: ExecutionRecord, wanted: [string, string]): void {
  assert.deepEqual([status, cause, survivors], [...wanted, []]);
}

async function timeout({ vm, dice, sh }: Job): Promise<Runs> {
  const start = { ...sh(endless(dice)), timeoutMs: 1 + dice.size(1024), killGraceMs: dice.size(256) };
  const { detail } = await refusal(vm.exec(start), "TIMED_OUT");
  if (detail.started === "no") return "never";
  assertStopped(detail.result?.record as ExecutionRecord, ["timed_out", "timeout"]);
  return "at most once";
}

async function cancel({ vm, dice, sh }: Job): Promise<Runs> {
  const start = { ...sh(`echo ready; ${endless(dice)}`), killGraceMs: dice.size(256) };
  const handle = await (dice.oneIn(3) ? vm.terminal(start) : vm.spawn(start));
  await handle.events().next();
  assertStopped(await handle.cancel(), ["cancelled", "cancel"]);
  for await (const _ of handle.events());
  return "once";
}

/** The signal fires before, during or after the start. */
async function abort({ rig, vm, dice, sh }: Job): Promise<Runs> {
  const start = { ...sh(endless(dice)), killGraceMs: dice.size(256), signal: AbortSignal.timeout(dice.size(2048)) };
  const { detail } = await refusal(vm.exec(start), "ABORTED");
  if (detail.started === "no") {
    const record = await rig.direct.executions.get(detail.executionId as string).catch((error) => {
      if (error.code !== "NOT_FOUND") throw error;
    });
    if (record?.command === "") rig.barredIds++;
    return "never";
  }
  if (detail.result) assertStopped(detail.result.record, ["cancelled", "cancel"]);
  return "at most once";
}

async function overflow({ vm, dice, sh }: Job): Promise<Runs> {
  const maxOutputBytes = 1 + dice.size(128 * 1024);
  const { result } = (await refusal(vm.exec({ ...sh("exec yes"), maxOutputBytes }), "QUOTA_EXCEEDED")).detail;
  assertBytes("stdout", result?.stdout as Uint8Array, Buffer.alloc(maxOutputBytes, "y\n"));
  assertStopped(result?.record as ExecutionRecord, ["cancelled", "output_limit"]);
  return "once";
}

async function survivor({ vm, dice, sh }: Job): Promise<Runs> {
  const afterExit = dice.pick(["leave", "kill"] as const);
  const line = `${dice.pick(["", "setsid "])}${SLEEP} ${dice.pick(["", ">/dev/null 2>&1"])} & echo $!`;
  const { stdout, exit, record } = await vm.exec({ ...sh(line), afterExit, killGraceMs: dice.size(256) });
  assert.deepEqual(exit, { kind: "exited", code: 0 });
  assert.equal(record.hasSurvivors, afterExit === "leave");
  const { killed } = afterExit === "leave" ? await vm.executions.cancel(record.id) : record;
  assert.deepEqual(
    killed.map(({ pid }) => pid),
    [Number(Buffer.from(stdout))],
  );
  return "once";
}

/** Node accepts one connection in a turn of its loop, so jobs that come while one is being made share it. */
let doomed: { owner: Promise<VM>; users: number } | undefined;

async function abandon({ rig, vm, dice, sh }: Job): Promise<Runs> {
  doomed ??= { owner: connect(rig.target, { waitMs: CONNECT_MS }), users: 0 };
  const shared = doomed;
  shared.users++;
  const owner = await shared.owner.finally(() => {
    if (doomed === shared) doomed = undefined;
  });
  const start = { ...sh(endless(dice)), abandonAfterMs: dice.size(256), killGraceMs: dice.size(256) };
  const { id } = await owner.spawn(start).finally(() => --shared.users === 0 && owner.close());
  assertStopped(await vm.executions.wait(id), ["cancelled", "abandoned"]);
  return "at most once";
}
