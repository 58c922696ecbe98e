// ProcessService: each route turns its request into the engine's terms, and the result back.
import type { DescMessage, DescMethodUnary } from "@bufbuild/protobuf";
import { ProcessService } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import {
  acknowledge,
  callerOf,
  cancel,
  confirm,
  resize,
  sendSignal,
  writeInput,
} from "../../engine/calls/controlling.ts";
import { getExecution, listExecutions, readOutput, waitForEnd, waitMsOf } from "../../engine/calls/reading.ts";
import { exec, spawn, withExecutionFacts } from "../../engine/calls/starting.ts";
import { type Route, unary } from "../route.ts";
import { ProcessEventCall } from "./process-events.ts";
import { checkedStart, fromAck, fromExec, fromList, fromSignal, fromSpawn, fromWriteInput } from "./requests.ts";
import { toExecResponse, toInputState, toOutputPage, toRecord } from "./responses.ts";

export function processRoutes(agent: Agent): Route[] {
  const { engine } = agent;
  const { method } = ProcessService;

  /** Builds the route of a call about one execution. Its errors say what is known about that execution. */
  const route = <I extends DescMessage, O extends DescMessage>(
    desc: DescMethodUnary<I, O>,
    handle: Parameters<typeof unary<I, O>>[1],
  ): Route => {
    const isStart = desc.name === "Exec" || desc.name === "Spawn";
    return {
      ...unary(desc, handle),
      explain: (request, error) => withExecutionFacts(engine, (request as { id?: string }).id ?? "", isStart, error),
    };
  };

  return [
    route(method.exec, async (request, call) => {
      const start = checkedStart(agent, fromExec(request), request.requiredCapabilities);
      return toExecResponse(await exec(engine, start, call));
    }),
    route(method.spawn, async (request, call) => {
      const start = checkedStart(agent, fromSpawn(request, false), request.requiredCapabilities);
      return { record: toRecord(await spawn(engine, start, request.ownerKey, call)) };
    }),
    { kind: "events", method: method.stream, open: (call) => new ProcessEventCall(agent, call, "stream") },
    { kind: "events", method: method.attach, open: (call) => new ProcessEventCall(agent, call, "attach") },
    route(method.readOutput, async (request, call) => {
      const execution = engine.find(request);
      const wanted = {
        cursor: Number(request.cursor),
        maxBytes: request.maxBytes,
        waitMs: waitMsOf(engine, request),
        caller: request.ownerKey === "" ? undefined : callerOf(request),
      };
      return toOutputPage(execution, await readOutput(engine, execution, wanted, call));
    }),
    route(method.writeInput, async (request, call) => {
      const execution = engine.find(request);
      const waitMs = waitMsOf(engine, request);
      return {
        input: toInputState(await writeInput(execution, callerOf(request), fromWriteInput(request), waitMs, call)),
      };
    }),
    route(method.ack, (request, call) => {
      acknowledge(engine.find(request), callerOf(request), fromAck(agent, request), call);
      return {};
    }),
    route(method.resize, (request, call) => {
      resize(engine.find(request), callerOf(request), request, call);
      return {};
    }),
    route(method.signal, async (request, call) => ({
      delivered: await sendSignal(engine, request, fromSignal(request), call),
    })),
    route(method.cancel, async (request, call) => ({ record: toRecord(await cancel(engine, request, call)) })),
    route(method.get, (request) => ({ record: toRecord(getExecution(engine, request)) })),
    unary(method.list, (request) => {
      const { page, nextPageToken } = listExecutions(engine, fromList(request));
      return { records: page.map((execution) => toRecord(execution)), nextPageToken };
    }),
    route(method.wait, async (request, call) => {
      const execution = engine.find(request);
      await waitForEnd(execution, request.untilExit, waitMsOf(engine, request), call);
      return { record: toRecord(execution) };
    }),
    route(method.release, (request) => {
      engine.release(request);
      return {};
    }),
    route(method.confirm, ({ ids }) => {
      confirm(engine, ids);
      return {};
    }),
  ];
}
