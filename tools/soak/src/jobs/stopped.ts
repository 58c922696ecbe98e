// Jobs whose programs would run for ever, each stopped in another way. The census finds any process that escaped.
import assert from "node:assert/strict";
import type { ExecutionRecord, VM } from "@guestwire/client";
import type { Dice } from "@guestwire/testing/dice";
import { connect } from "../built-client.ts";
import type { Runs } from "../ledger.ts";
import { assertBytes, type Execution, executionKind, expectFailure, type Kind } from "./job.ts";

const SLEEP = "sleep 3600";
/** A new connection waits behind all the calls of up to a thousand jobs. */
const CONNECT_MS = 120_000;

export const STOPPED_JOBS: Kind[] = [
  executionKind("timeout", 4, "at most once", timeout),
  executionKind("cancel", 5, "once", cancel),
  executionKind("abort", 4, "at most once", abort),
  executionKind("overflow", 2, "once", overflow),
  executionKind("survivor", 3, "once", survivor),
  executionKind("abandon", 1, "at most once", abandon),
];

/** Shell text that never ends by itself. Some of the choices ignore SIGTERM, or leave the process group. */
function endless(dice: Dice): string {
  return dice.pick([
    `exec ${SLEEP}`,
    `${SLEEP} & ${SLEEP} & wait`,
    `trap '' TERM; ${SLEEP}`,
    `(setsid ${SLEEP} &); exec ${SLEEP}`,
    "kill -STOP $$",
  ]);
}

function assertStopped({ status, cause, survivors }: ExecutionRecord, wanted: [string, string]): void {
  assert.deepEqual([status, cause, survivors], [...wanted, []]);
}

async function timeout({ vm, dice, sh }: Execution): Promise<Runs> {
  const start = { ...sh(endless(dice)), timeoutMs: 1 + dice.size(1024), killGraceMs: dice.size(256) };
  const { detail } = await expectFailure(vm.exec(start), "TIMED_OUT");
  if (detail.started === "no") return "never";
  assertStopped(detail.result?.record as ExecutionRecord, ["timed_out", "timeout"]);
  return "at most once";
}

async function cancel({ vm, dice, sh }: Execution): Promise<void> {
  const start = { ...sh(`echo ready; ${endless(dice)}`), killGraceMs: dice.size(256) };
  const handle = await (dice.oneIn(3) ? vm.terminal(start) : vm.spawn(start));
  await handle.events().next();
  assertStopped(await handle.cancel(), ["cancelled", "cancel"]);
  for await (const _ of handle.events());
}

/** The caller's AbortSignal fires before, during or after the start. */
async function abort({ rig, vm, dice, sh }: Execution): Promise<Runs> {
  const start = { ...sh(endless(dice)), killGraceMs: dice.size(256), signal: AbortSignal.timeout(dice.size(2048)) };
  const running = vm.exec(start).catch((error) => {
    // Also after other errors than ABORTED: a Cancel that is sent again is EXPIRED if its record has been evicted.
    if (error.detail.started !== "yes") rig.earlyCancels.consider(error.detail.executionId);
    throw error;
  });
  const { detail } = await expectFailure(running, "ABORTED");
  if (detail.started === "no") return "never";
  if (detail.result) assertStopped(detail.result.record, ["cancelled", "cancel"]);
  return "at most once";
}

async function overflow({ vm, dice, sh }: Execution): Promise<void> {
  const maxOutputBytes = 1 + dice.size(128 * 1024);
  const { result } = (await expectFailure(vm.exec({ ...sh("exec yes"), maxOutputBytes }), "QUOTA_EXCEEDED")).detail;
  assertBytes("stdout", result?.stdout as Uint8Array, Buffer.alloc(maxOutputBytes, "y\n"));
  assertStopped(result?.record as ExecutionRecord, ["cancelled", "output_limit"]);
}

/** The program ends and leaves a child running, which the agent kills at once or at a later Cancel. */
async function survivor({ vm, dice, sh }: Execution): Promise<void> {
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
}

/**
 * The connection that `abandon` is making. A busy agent accepts only one connection in each turn of its event loop,
 * so the jobs that begin meanwhile share this one, and the last of them closes it.
 */
let pendingConnection: { client: Promise<VM>; users: number } | undefined;

/** The owner starts a program and disconnects, so the agent must stop the program. */
async function abandon({ rig, vm, dice, sh, retryRefused }: Execution): Promise<void> {
  pendingConnection ??= { client: connect(rig.target, { waitMs: CONNECT_MS }), users: 0 };
  const shared = pendingConnection;
  shared.users++;
  const owner = await shared.client.finally(() => {
    if (pendingConnection === shared) pendingConnection = undefined;
  });
  const start = { ...sh(endless(dice)), abandonAfterMs: dice.size(256), killGraceMs: dice.size(256) };
  const { id } = await owner.spawn(start).finally(() => --shared.users === 0 && owner.close());
  assertStopped(await retryRefused(() => vm.executions.wait(id)), ["cancelled", "abandoned"]);
}
