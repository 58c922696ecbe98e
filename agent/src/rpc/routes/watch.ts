// The routes of WatchService.
import { WatchService } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import { Watches } from "../../watch/watches.ts";
import { type Route, unary } from "../route.ts";

export function watchRoutes({ engine, files }: Agent): Route[] {
  const watches = new Watches(engine, files);
  const { method } = WatchService;
  return [
    unary(method.watch, (request, call) => watches.watch(request, call)),
    unary(method.unwatch, (request) => watches.unwatch(request).then(() => ({}))),
  ];
}
