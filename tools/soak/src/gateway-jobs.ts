// Executions through the gateway's own routes.
import assert from "node:assert/strict";
import { createParser } from "eventsource-parser";
import { GUEST } from "./gateway.ts";
import { assertBytes, type Job, type Kind } from "./job.ts";
import type { Runs } from "./ledger.ts";

export const GATEWAY_JOBS: Kind[] = [
  { name: "gateway, one-shot", weight: 2, run: oneShot },
  { name: "gateway, durable", weight: 3, run: durable },
  { name: "gateway, cancel", weight: 1, run: cancel },
];

function argvOf({ sh }: Job, line: string): unknown[] {
  const { command, args } = sh(line);
  return [command, ...args];
}

function readEvents(body: string): { stdout: Buffer; ending: unknown[] } {
  const stdout: Buffer[] = [];
  let ending: unknown[] = [];
  createParser({
    onEvent({ event, data }) {
      const fields = JSON.parse(data);
      if (event === "stdout") stdout.push(Buffer.from(fields.data, "base64"));
      if (event === "exit") ending = [fields.status, fields.exitCode];
      if (event === "error" || event === "gap") assert.fail(`${event}: ${data}`);
    },
  }).feed(body);
  return { stdout: Buffer.concat(stdout), ending };
}

async function oneShot(job: Job): Promise<Runs> {
  const stdin = job.dice.bytes(job.dice.size(4096)).toString("hex");
  const request = { argv: argvOf(job, "cat; exit 3"), stdin, encoding: "base64" };
  const { stdout, ending } = readEvents(await job.rig.gateway.call("POST", `/v1/guests/${GUEST}/exec/stream`, request));
  assertBytes("stdout", stdout, stdin);
  assert.deepEqual(ending, ["exited", 3]);
  return "once";
}

async function durable(job: Job): Promise<Runs> {
  const { gateway } = job.rig;
  const stdin = job.dice.bytes(job.dice.size(4096)).toString("hex");
  const { id } = JSON.parse(
    await gateway.call("POST", `/v1/guests/${GUEST}/execs`, { argv: argvOf(job, "cat; exit 3"), stdin }),
  );
  const { stdout, ending } = readEvents(await gateway.call("GET", `/v1/execs/${id}/events?encoding=base64`));
  assertBytes("stdout", stdout, stdin);
  assert.deepEqual(ending, ["exited", 3]);
  await gateway.call("DELETE", `/v1/execs/${id}`);
  return "once";
}

async function cancel(job: Job): Promise<Runs> {
  const { gateway } = job.rig;
  const request = { argv: argvOf(job, "exec sleep 3600"), terminal: job.dice.oneIn(2) };
  const { id } = JSON.parse(await gateway.call("POST", `/v1/guests/${GUEST}/execs`, request));
  await gateway.call("POST", `/v1/execs/${id}/cancel`);
  assert.deepEqual(readEvents(await gateway.call("GET", `/v1/execs/${id}/events`)).ending, ["cancelled", null]);
  if (JSON.parse(await gateway.call("GET", `/v1/execs/${id}`)).pid === null) job.rig.barredIds++;
  await gateway.call("DELETE", `/v1/execs/${id}`);
  return "at most once";
}
