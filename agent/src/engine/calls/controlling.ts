// The calls that act on an execution: input, acknowledgements, resizing, signals, Cancel and Confirm. Each checks here
// that its caller may make it.
import { MAX_CONFIRMED_IDS } from "@guestwire/protocol";
import type { Call } from "../../call.ts";
import { Fault } from "../../fault.ts";
import { checkKey, checkLimit, checkRange } from "../../field-checks.ts";
import type { Engine, ExecutionName } from "../engine.ts";
import type { Execution } from "../execution.ts";
import type { Input, InputState } from "../input.ts";
import type { Caller } from "../ownership.ts";
import { checkSize } from "../start/validate.ts";
import type { SignalScope } from "../tree/signal.ts";

export interface InputWrite {
  /** Undefined appends the data. */
  offset: number | undefined;
  data: Uint8Array;
  eof: boolean;
  hangUp: boolean;
}

export interface Acknowledgement {
  cursor: number;
  detach: boolean;
}

export interface SignalOrder {
  signal: number;
  scope: SignalScope;
  requestId: string;
}

export function callerOf({ ownerKey, ownerEpoch }: { ownerKey: string; ownerEpoch: number }): Caller {
  checkKey("owner_key", ownerKey);
  return { key: ownerKey, epoch: ownerEpoch };
}

/**
 * Writes as credit becomes available, until all the data is accepted or the wait is over. A write with no data waits
 * for credit.
 */
export async function writeInput(
  execution: Execution,
  caller: Caller,
  write: InputWrite,
  waitMs: number,
  call: Call,
): Promise<InputState> {
  execution.authorize(caller, call);
  const input = inputOf(execution);
  const deadline = performance.now() + waitMs;
  const roomOrClosed = (): boolean => input.state.limit > input.state.offset || input.state.closed || input.state.ended;
  for (let rest = write; ; ) {
    const before = input.state.offset;
    const whole = writeWhatFits(execution, caller, rest);
    // A write with no offset appends its remainder after whatever other calls have appended meanwhile.
    if (rest.offset === undefined) rest = { ...rest, data: rest.data.subarray(input.state.offset - before) };
    const leftMs = deadline - performance.now();
    if (leftMs <= 0 || call.closed || (whole && write.data.length > 0)) return input.state;
    await execution.until(roomOrClosed, call, leftMs);
    if (whole) return input.state;
  }
}

/** A write on a stream. It cannot wait for credit, so exceeding the credit is a protocol error. */
export function writeWithinCredit(execution: Execution, caller: Caller, write: InputWrite): void {
  const { offset: accepted, limit, closed } = inputOf(execution).state;
  const offset = write.offset ?? accepted;
  const end = offset + write.data.length;
  if (offset <= accepted && end > limit && !closed)
    throw new Fault(
      "PROTOCOL_ERROR",
      `input reaches offset ${end}, past its limit of ${limit}: wait for an input event`,
    );
  writeWhatFits(execution, caller, write);
}

/**
 * A unary call passes `call`, which counts as the owner's presence. A stream is counted from when it opens, and passes
 * none.
 */
export function acknowledge(execution: Execution, caller: Caller, ack: Acknowledgement, call?: Call): void {
  if (ack.detach && !execution.ownership.owned) return;
  if (!(call ? execution.authorize(caller, call) : execution.ownership.check(caller))) return;
  execution.checkCursor(ack.cursor);
  execution.acknowledge(ack.cursor);
  if (ack.detach) execution.detach();
}

export function resize(execution: Execution, caller: Caller, size: { cols: number; rows: number }, call?: Call): void {
  const { cols, rows } = size;
  checkSize({ cols, rows });
  if (call) execution.authorize(caller, call);
  else execution.ownership.check(caller);
  requireTerminal(execution);
  execution.run?.resize({ cols, rows });
}

/** Waits for the launch to end, and sends the signal. Returns whether any process got it. */
export async function sendSignal(
  engine: Engine,
  name: ExecutionName,
  { signal, scope, requestId }: SignalOrder,
  call: Call,
): Promise<boolean> {
  checkKey("request_id", requestId);
  const execution = engine.find(name);
  await execution.until(() => execution.launched, call);
  if (execution.launched && execution.signal(signal, scope, requestId)) return true;
  // If the record has been forgotten meanwhile, so has the answer to an earlier call with this request id, and "not
  // delivered" could be untrue. `find` then throws EXPIRED.
  engine.find(name);
  return false;
}

export async function cancel(
  engine: Engine,
  request: ExecutionName & { killGraceMs?: number | undefined; noWait: boolean },
  call: Call,
): Promise<Execution> {
  checkLimit("kill_grace_ms", request.killGraceMs, engine.limits, "maxKillGraceMs", "ms");
  const execution = engine.findOrRecordCancelled(request, call);
  execution.run?.stop("cancel", request.killGraceMs);
  if (!request.noWait) await execution.until(() => execution.settled, call);
  return execution;
}

/** Records that the owners of these executions have received their endings. */
export function confirm({ registry }: Engine, ids: readonly string[]): void {
  checkRange("ids", ids.length, 0, MAX_CONFIRMED_IDS);
  for (const id of ids) registry.get(id)?.confirmEnding();
}

/** Returns true if the whole write was accepted. */
function writeWhatFits(execution: Execution, caller: Caller, { offset, data, eof, hangUp }: InputWrite): boolean {
  execution.ownership.check(caller);
  const input = inputOf(execution);
  if (hangUp) requireTerminal(execution);
  const whole = input.write(offset ?? input.state.offset, data, eof);
  if (whole && hangUp) execution.run?.hangUp();
  return whole;
}

function inputOf(execution: Execution): Input {
  if (execution.input && execution.output.kind === "streamed") return execution.input;
  throw new Fault("INVALID_STATE", "the execution has no open input: start it with open_stdin, or with a terminal");
}

function requireTerminal(execution: Execution): void {
  if (!execution.record.terminal) throw new Fault("INVALID_STATE", "the execution has no terminal: start it with one");
}
