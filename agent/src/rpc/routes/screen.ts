// The route of ProcessService.GetScreen.
import { type GetScreenRequest, ProcessService } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import { getScreen } from "../../engine/calls/screen.ts";
import { withExecutionFacts } from "../../engine/calls/starting.ts";
import { type Route, unary } from "../route.ts";

export function screenRoute({ engine }: Agent): Route {
  const route = unary(ProcessService.method.getScreen, async (request, call) => {
    const screen = await getScreen(engine, request, call);
    return { ...screen, cursor: BigInt(screen?.cursor ?? 0) };
  });
  const explain = (request: unknown, error: unknown): unknown =>
    withExecutionFacts(engine, (request as GetScreenRequest).id, false, error);
  return { ...route, explain };
}
