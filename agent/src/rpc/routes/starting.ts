import { EXECUTION_ID_PATTERN } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import type { Engine } from "../../engine/engine.ts";
import type { StartRequest } from "../../engine/start/request.ts";
import { Fault } from "../../fault.ts";
import { neededCapabilities } from "./requests.ts";

export function start(agent: Agent, request: StartRequest, required: readonly string[]): ReturnType<Engine["start"]> {
  for (const capability of [...neededCapabilities(request), ...required]) agent.capabilities.require(capability);
  return agent.engine.start(request);
}

/** Says in an error which execution it is about, and whether that has started. */
export function aboutExecution(agent: Agent, id: string, isStart: boolean, error: unknown): unknown {
  if (!(error instanceof Fault)) return error;
  const { registry } = agent.engine;
  const neverRan = isStart && registry.usedIds.get(id) === undefined;
  const started = registry.get(id)?.started ?? (neverRan ? "no" : "unknown");
  return error.with({ executionId: EXECUTION_ID_PATTERN.test(id) ? id : undefined, started });
}
