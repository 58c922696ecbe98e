// The route of ProcessService.WaitUntilReady.
import { ProcessService, type WaitUntilReadyRequest, type WaitUntilReadyResponse } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import type { Call } from "../../call.ts";
import { waitMsOf } from "../../engine/calls/reading.ts";
import { withExecutionFacts } from "../../engine/calls/starting.ts";
import type { Execution } from "../../engine/execution.ts";
import { invalid } from "../../fault.ts";
import { patternMatcher, textMatcher } from "../../ready/matcher.ts";
import { lastOutput } from "../../ready/program.ts";
import { waitForLine } from "../../ready/wait-for-line.ts";
import { waitForListener } from "../../ready/wait-for-listener.ts";
import { endpointOf } from "../../tunnel/endpoint.ts";
import { type Route, unary } from "../route.ts";
import { toRecord } from "./responses.ts";

type Answer = Partial<Pick<WaitUntilReadyResponse, "ready" | "ended" | "line" | "cursor" | "unsearchedBytes">>;

export function readyRoute(agent: Agent): Route {
  const { engine } = agent;
  const route = unary(ProcessService.method.waitUntilReady, async (request, call) => {
    const execution = engine.find(request);
    const answer = await waitForSign(agent, execution, request, call);
    return { ...answer, record: toRecord(execution), lastOutput: answer.ready ? undefined : lastOutput(execution) };
  });
  const explain = (request: unknown, error: unknown): unknown =>
    withExecutionFacts(engine, (request as WaitUntilReadyRequest).id, false, error);
  return { ...route, explain };
}

async function waitForSign(
  { engine, capabilities }: Agent,
  execution: Execution,
  request: WaitUntilReadyRequest,
  call: Call,
): Promise<Answer> {
  const { sign } = request;
  const waitMs = waitMsOf(engine, request);
  if (sign.case === undefined) throw invalid("sign", "is missing: give port, socket_path, address, text or pattern");
  if (sign.case === "text" || sign.case === "pattern") {
    const matcher = sign.case === "text" ? textMatcher(sign.value) : patternMatcher(sign.value);
    const wait = { matcher, cursor: Number(request.cursor), waitMs };
    const { line, ended, cursor, unsearchedBytes } = await waitForLine(engine.budget, execution, wait, call);
    return { ready: line !== undefined, ended, line, cursor: BigInt(cursor), unsearchedBytes: BigInt(unsearchedBytes) };
  }
  capabilities.require("tunnel");
  const endpoint = endpointOf({ port: 0, socketPath: "", [sign.case]: sign.value }, engine.defaults.workspace);
  return { ...(await waitForListener(execution, endpoint, waitMs, call)), cursor: request.cursor };
}
