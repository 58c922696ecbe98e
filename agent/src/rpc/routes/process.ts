import type { DescMessage, DescMethodUnary, MessageInitShape } from "@bufbuild/protobuf";
import {
  type ExecResponseSchema,
  MAX_CONFIRMED_IDS,
  ProcessService,
  type WriteInputRequest,
} from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import type { Call } from "../../engine/call.ts";
import { type Engine, expired } from "../../engine/engine.ts";
import type { Execution } from "../../engine/execution.ts";
import { checkKey, checkLimit, checkRange } from "../../engine/start/validate.ts";
import { Fault, limitFacts } from "../../fault.ts";
import { PiecedAnswer } from "../answers/pieces.ts";
import { type Route, unary } from "../route.ts";
import { ProcessEventCall } from "./event-call.ts";
import { listRecords, readOutput, waitMsOf } from "./reading.ts";
import { fromExec, fromSignal, fromSpawn } from "./requests.ts";
import { toInputState, toRecord } from "./responses.ts";
import { aboutExecution, start } from "./starting.ts";
import { acknowledge, callerOf, inputOf, resize, writeInput } from "./steering.ts";

/** A result of up to this size is copied into its answer, which then takes one write. */
const SMALL_RESULT_BYTES = 16 * 1024;

export function processRoutes(agent: Agent): Route[] {
  const { engine } = agent;
  const { method } = ProcessService;

  /** A call about one execution. */
  const route = <I extends DescMessage, O extends DescMessage>(
    desc: DescMethodUnary<I, O>,
    handle: Parameters<typeof unary<I, O>>[1],
  ): Route =>
    unary(desc, async (request, call) => {
      try {
        agent.capabilities.require("exec");
        return await handle(request, call);
      } catch (error) {
        throw aboutExecution(
          agent,
          (request as { id?: string }).id ?? "",
          desc.name === "Exec" || desc.name === "Spawn",
          error,
        );
      }
    });
  const find = (request: { id: string; instanceId: string }): Execution => engine.find(request.id, request.instanceId);

  return [
    route(method.exec, async (request, call) => {
      const { execution } = start(agent, fromExec(request), request.requiredCapabilities);
      execution.attend(call);
      await execution.until(() => !execution.active, call);
      execution.throwFailure();
      return call.closed ? {} : execResult(engine, execution, call);
    }),
    route(method.spawn, async (request, call) => {
      const { execution } = start(agent, fromSpawn(request, false), request.requiredCapabilities);
      if (request.ownerKey !== "" && !execution.ownership.forgotten)
        execution.authorize({ key: request.ownerKey, epoch: 1 }, call);
      await execution.untilStarted(call);
      return { record: toRecord(execution) };
    }),
    { kind: "events", method: method.stream, open: (call) => new ProcessEventCall(agent, call, "stream") },
    { kind: "events", method: method.attach, open: (call) => new ProcessEventCall(agent, call, "attach") },
    route(method.readOutput, (request, call) => readOutput(engine, find(request), request, call)),
    route(method.writeInput, async (request, call) => {
      const execution = find(request);
      await writeWaiting(execution, request, call, waitMsOf(engine, request));
      return { input: toInputState(inputOf(execution).state) };
    }),
    route(method.ack, (request, call) => {
      const execution = find(request);
      const caller = callerOf(request);
      if (execution.ownership.isOwner(caller)) execution.attend(call);
      acknowledge(agent, execution, caller, request);
      return {};
    }),
    route(method.resize, (request, call) => {
      const execution = find(request);
      execution.authorize(callerOf(request), call);
      resize(execution, callerOf(request), request);
      return {};
    }),
    route(method.signal, async (request, call) => {
      const { signal, scope } = fromSignal(request);
      checkKey("request_id", request.requestId);
      const execution = find(request);
      await execution.until(() => execution.launched, call);
      return { delivered: execution.launched && execution.signal(signal, scope, request.requestId) };
    }),
    route(method.cancel, async (request, call) => {
      checkLimit("kill_grace_ms", request.killGraceMs, engine.limits, "maxKillGraceMs", "ms");
      const execution = engine.findOrBar(request.id, request.instanceId);
      execution.run?.stop("cancel", request.killGraceMs);
      if (!request.noWait) await execution.until(() => execution.settled, call);
      return { record: toRecord(execution) };
    }),
    route(method.get, (request) => ({ record: toRecord(find(request)) })),
    unary(method.list, (request) => {
      agent.capabilities.require("exec");
      return listRecords(engine, request);
    }),
    route(method.wait, async (request, call) => {
      const execution = find(request);
      const over = (): boolean => !execution.active || (request.untilExit && execution.record.exit !== undefined);
      await execution.until(over, call, waitMsOf(engine, request));
      return { record: toRecord(execution) };
    }),
    route(method.release, (request) => {
      const { registry } = engine;
      if (registry.get(request.id) || registry.usedIds.get(request.id) === undefined) engine.release(find(request));
      return {};
    }),
    route(method.confirm, ({ ids }) => {
      checkRange("ids", ids.length, 0, MAX_CONFIRMED_IDS);
      for (const id of ids) engine.registry.get(id)?.confirmEnding();
      return {};
    }),
  ];
}

type ExecAnswer = MessageInitShape<typeof ExecResponseSchema>;

function execResult({ budget }: Engine, execution: Execution, call: Call): ExecAnswer | PiecedAnswer<ExecAnswer> {
  const { output, record } = execution;
  // After a restart the record is known and the output is not.
  if (output.kind === "captured" ? output.expired : output.end > 0 && record.status !== "interrupted") {
    throw expired(record.id);
  }
  if (output.kind !== "captured") return { record: toRecord(execution) };
  const { stdout, stderr } = output.deliver(call);
  execution.sendsEnding(call);
  execution.changed();
  if (output.starved && output.overflowed) {
    const message = `the command was stopped, because memory_budget_bytes (${budget.limit}) had no room for its output: read or release other executions, or stream the output`;
    throw new Fault("QUOTA_EXCEEDED", message, limitFacts("memoryBudgetBytes", budget.limit));
  }
  const toCut = ({ cut }: typeof stdout): ExecAnswer["stdoutCut"] =>
    cut && { offset: BigInt(cut.offset), bytes: BigInt(cut.bytes) };
  const answer = { record: toRecord(execution, output.end), stdoutCut: toCut(stdout), stderrCut: toCut(stderr) };
  if (output.end > SMALL_RESULT_BYTES) return new PiecedAnswer(answer, { stdout: stdout.views, stderr: stderr.views });
  return { ...answer, stdout: Buffer.concat(stdout.views), stderr: Buffer.concat(stderr.views) };
}

/** Writes as the credit comes, until all is taken or the wait is over. */
async function writeWaiting(
  execution: Execution,
  request: WriteInputRequest,
  call: Call,
  waitMs: number,
): Promise<void> {
  const caller = callerOf(request);
  execution.authorize(caller, call);
  const input = inputOf(execution);
  const deadline = performance.now() + waitMs;
  const roomOrClosed = (): boolean => input.state.limit > input.state.offset || input.state.closed || input.state.ended;
  for (let rest = request; ; ) {
    const before = input.state.offset;
    const whole = writeInput(execution, caller, rest, Number(rest.offset ?? before));
    // With no offset of its own, what is left goes after whatever others append meanwhile.
    if (rest.offset === undefined) rest = { ...rest, data: rest.data.subarray(input.state.offset - before) };
    const leftMs = deadline - performance.now();
    if (leftMs <= 0 || call.closed || (whole && request.data.length > 0)) return;
    await execution.until(roomOrClosed, call, leftMs);
    if (whole) return;
  }
}
