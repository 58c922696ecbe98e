// Jobs that use the gateway's own routes. The gateway stores a durable execution, which must outlive a kill of the
// gateway. It stores nothing of a one-shot command, so a kill loses the rest of that command's answer.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import { BUDGET_LIMIT } from "../agent-errors.ts";
import { VMError } from "../built-client.ts";
import { GatewayKilled, GUEST } from "../gateway.ts";
import type { Runs } from "../ledger.ts";
import { assertBytes, type Execution, executionKind, type Kind, numbersUpTo } from "./job.ts";

export const GATEWAY_JOBS: Kind[] = [
  executionKind("gateway, one-shot", 1, "once", oneShot),
  executionKind("gateway, durable", 2, "once", durable),
  executionKind("gateway, cancel", 1, "at most once", cancel),
];

/** Every kill of the gateway is made by a job of this kind, so that a durable execution is always under way. */
export const GATEWAY_KILL = executionKind("gateway, kill", 0, "once", killGateway);

const POLL_MS = 10;

/** The events of one execution, which may come in several answers. */
class Events {
  stdout = "";
  /** Where to resume. */
  cursor = 0;
  ending: { status: string; exitCode: number | null; failure: { code: string; message: string } | null } | undefined;

  /** An event that is cut off at the end of `body` is left out. */
  read(body: string): void {
    createParser({
      onEvent: ({ event, data }) => {
        const fields = JSON.parse(data);
        this.cursor = fields.sequence ?? this.cursor;
        if (event === "stdout") this.stdout += fields.data;
        else if (event === "exit") this.ending = fields;
        else if (event === "error") throw new VMError(fields.code, fields.message, fields.detail);
        // An interrupted execution ends with a gap of no bytes.
        else if (event !== "start") assert.deepEqual([event, fields.missingBytes], ["gap", 0]);
      },
    }).feed(body);
  }

  assertStdoutBegins(wanted: string): void {
    assertBytes("the output so far", Buffer.from(this.stdout), wanted.slice(0, this.stdout.length));
  }
}

function argvOf({ sh }: Execution, line: string): unknown[] {
  const { command, args } = sh(line);
  return [command, ...args];
}

async function oneShot(execution: Execution): Promise<Runs> {
  const { rig, dice, signature } = execution;
  const stdin = dice.bytes(dice.size(4096)).toString("hex");
  const body = { argv: argvOf(execution, "cat; exit 3"), stdin, labels: { signature } };
  const events = new Events();
  try {
    events.read(await rig.gateway.callOnce("POST", `/v1/guests/${GUEST}/exec/stream`, { body }));
  } catch (error) {
    if (!(error instanceof GatewayKilled)) throw error;
    events.read(error.received);
    events.assertStdoutBegins(stdin);
    rig.tally.add("one-shots lost with the gateway");
    rig.ownerless.add(signature);
    return "at most once";
  }
  assertBytes("stdout", Buffer.from(events.stdout), stdin);
  assert.deepEqual([events.ending?.status, events.ending?.exitCode], ["exited", 3]);
  return "once";
}

async function durable(execution: Execution): Promise<void> {
  const stdin = execution.dice.bytes(execution.dice.size(4096)).toString("hex");
  const id = await startDurable(execution, "cat; exit 3", { stdin });
  await followDurable(execution, id, { status: "exited", exitCode: 3, log: stdin });
}

async function cancel(execution: Execution): Promise<void> {
  const { rig, dice } = execution;
  const id = await startDurable(execution, "exec sleep 3600", { terminal: dice.oneIn(2) });
  await rig.gateway.call("POST", `/v1/execs/${id}/cancel`);
  rig.earlyCancels.consider(id);
  await followDurable(execution, id, { status: "cancelled", exitCode: null, log: "" });
}

/** The program prints half of its output around the kill, and the rest when it is told that the gateway is dead. */
async function killGateway(execution: Execution): Promise<void> {
  const { rig, dice, signature } = execution;
  const [half, flag] = [dice.between(1, 30_000), `gateway-killed-${signature}`];
  const line = `seq 1 ${half}; until [ -e ${flag} ]; do sleep 0.1; done; rm ${flag}; seq ${half + 1} ${2 * half}`;
  const id = await startDurable(execution, line);
  const kill = async (): Promise<void> => {
    // The next gateway must resume in the middle of the log, so some of it has to be stored first.
    for (;;) {
      const { outputBytes, finishedAt } = JSON.parse(await rig.gateway.call("GET", `/v1/execs/${id}`));
      if (finishedAt !== null) return;
      if (outputBytes > 0) break;
      await setTimeout(POLL_MS);
    }
    await rig.killGateway(() => rig.direct.files.makeSymlink(flag, "."));
  };
  const wanted = { status: "exited", exitCode: 0, log: numbersUpTo(2 * half) };
  // Both must be over before a refused start is repeated, or two kills could overlap.
  for (const outcome of await Promise.allSettled([kill(), followDurable(execution, id, wanted)]))
    if (outcome.status === "rejected") throw outcome.reason;
}

/** Resolves with the execution's id. The key makes it safe to repeat the request after a kill. */
async function startDurable(execution: Execution, line: string, options: object = {}): Promise<string> {
  const call = { body: { argv: argvOf(execution, line), ...options }, idempotencyKey: execution.signature };
  return JSON.parse(await execution.rig.gateway.call("POST", `/v1/guests/${GUEST}/execs`, call)).id;
}

/** Reads the events to the end, resuming after each kill, and notes what the gateway must keep from then on. */
async function followDurable(
  { rig }: Execution,
  id: string,
  wanted: { status: string; exitCode: number | null; log: string },
): Promise<void> {
  const killsBefore = rig.gateway.kills;
  const events = new Events();
  while (!events.ending) {
    try {
      events.read(await rig.gateway.callOnce("GET", `/v1/execs/${id}/events?cursor=${events.cursor}`));
      assert.ok(events.ending, "the events ended without an exit");
    } catch (error) {
      if (!(error instanceof GatewayKilled)) throw error;
      events.read(error.received);
    }
  }
  const { status, exitCode, failure } = events.ending;
  rig.stored.expect(id, { status, exitCode, log: status === "interrupted" ? undefined : events.stdout, killsBefore });
  // The gateway reports a refusal and an eviction in the record. They are thrown as a client would throw them.
  if (status === "failed" && failure?.code === "QUOTA_EXCEEDED" && failure.message.includes(BUDGET_LIMIT))
    throw new VMError("QUOTA_EXCEEDED", failure.message, { limit: BUDGET_LIMIT, started: "no" });
  events.assertStdoutBegins(wanted.log);
  if (status === "interrupted") throw new VMError("EXPIRED", `${failure?.message}`);
  assertBytes("stdout", Buffer.from(events.stdout), wanted.log);
  assert.deepEqual([status, exitCode], [wanted.status, wanted.exitCode]);
}
