// ProcessService.GetScreen.
import { type GetScreenRequest, ProcessService } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import { callerOf } from "../../engine/calls/controlling.ts";
import { aboutExecution } from "../../engine/calls/starting.ts";
import { checkSize } from "../../engine/start/validate.ts";
import { Fault } from "../../fault.ts";
import { type Route, unary } from "../route.ts";

export function screenRoute({ engine }: Agent): Route {
  const route = unary(ProcessService.method.getScreen, async (request, call) => {
    const { cols, rows, scrollbackLines } = request;
    checkSize({ cols: cols ?? 1, rows: rows ?? 1 });
    const execution = engine.find(request);
    if (!execution.screen) throw new Fault("INVALID_STATE", "the execution has no terminal: read its output instead");
    const forOwner = request.ownerKey !== "" && execution.authorize(callerOf(request), call);
    const screen = await execution.screen.draw({ cols, rows, scrollbackLines, forOwner }, call);
    return { ...screen, cursor: BigInt(screen?.cursor ?? 0) };
  });
  const explain = (request: unknown, error: unknown): unknown =>
    aboutExecution(engine, (request as GetScreenRequest).id, false, error);
  return { ...route, explain };
}
