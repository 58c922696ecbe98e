// Input, acknowledgements and resizing, which arrive as unary calls and inside Attach alike.
import type { AckRequest, ResizeRequest, WriteInputRequest } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import type { Execution } from "../../engine/execution.ts";
import type { Input } from "../../engine/input.ts";
import type { Caller } from "../../engine/ownership.ts";
import { checkKey, checkSize } from "../../engine/start/validate.ts";
import { Fault } from "../../fault.ts";

export function callerOf(request: { ownerKey: string; ownerEpoch: number }): Caller {
  checkKey("owner_key", request.ownerKey);
  return { key: request.ownerKey, epoch: request.ownerEpoch };
}

export function inputOf(execution: Execution): Input {
  if (execution.input && execution.output.kind === "streamed") return execution.input;
  throw new Fault("INVALID_STATE", "the execution has no open input: start it with open_stdin, or with a terminal");
}

/** Takes what the credit allows. True if nothing is left over. */
export function writeInput(execution: Execution, caller: Caller, request: WriteInputRequest, offset: number): boolean {
  execution.ownership.check(caller);
  const input = inputOf(execution);
  if (request.hangUp) requireTerminal(execution);
  const whole = input.write(offset, request.data, request.eof);
  if (whole && request.hangUp) execution.run?.hangUp();
  return whole;
}

export function acknowledge(agent: Agent, execution: Execution, caller: Caller, request: AckRequest): void {
  if (request.detach) agent.capabilities.require("detach");
  if (request.detach && !execution.ownership.owned) return;
  if (!execution.ownership.check(caller)) return;
  execution.checkCursor(Number(request.cursor));
  execution.acknowledge(Number(request.cursor));
  if (request.detach) execution.detach();
}

export function resize(execution: Execution, caller: Caller, { cols, rows }: ResizeRequest): void {
  checkSize({ cols, rows });
  execution.ownership.check(caller);
  requireTerminal(execution);
  execution.run?.resize({ cols, rows });
}

function requireTerminal(execution: Execution): void {
  if (!execution.record.terminal) throw new Fault("INVALID_STATE", "the execution has no terminal: start it with one");
}
