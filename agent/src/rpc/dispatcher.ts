// Every call, on every wire, begins here. The dispatcher finds its route, checks its token and opens its meter.
import type { LimitValues } from "@guestwire/protocol";
import type { Agent } from "../agent.ts";
import { refuseToken } from "../system/token.ts";
import { SMALL_EVENT_BYTES } from "./answers/events.ts";
import { guarded } from "./guard.ts";
import type { MeterOptions } from "./metering/meter.ts";
import type { Meters } from "./metering/meters.ts";
import type { Peer } from "./metering/peer.ts";
import { pathOf, type Route } from "./route.ts";
import { fileRoutes } from "./routes/files.ts";
import { processRoutes } from "./routes/process.ts";
import { readyRoute } from "./routes/ready.ts";
import { screenRoute } from "./routes/screen.ts";
import { sessionRoutes } from "./routes/session.ts";
import { REFLECTION_ALIAS, standardRoutes } from "./routes/standard.ts";
import { statsRoute } from "./routes/stats.ts";
import { syncRoutes } from "./routes/sync.ts";
import { systemRoutes } from "./routes/system.ts";
import { tunnelRoutes } from "./routes/tunnel.ts";
import { watchRoutes } from "./routes/watch.ts";
import { ServedCall } from "./served-call.ts";

/** The methods that free memory, end work or report status. They get priority when memory is short. */
const CONTROL = new Set([
  "Ack",
  "AbortWrite",
  "Cancel",
  "Check",
  "CloseListener",
  "CloseSession",
  "Confirm",
  "Get",
  "Info",
  "ReadOutput",
  "Release",
  "Resize",
  "Restored",
  "Shutdown",
  "Signal",
  "Stats",
  "Unwatch",
]);

/** A connection, as the calls on it see it. */
export interface Client {
  readonly peer: Peer;
  /** Marks the connection as authenticated, which cancels the timer that closes unauthenticated connections. */
  admit(): void;
}

/** What a wire knows of a call when it begins. */
export interface Opening extends Pick<MeterOptions, "hangUp" | "cutOff"> {
  route: Route | undefined;
  authorization: string | undefined;
  /** The memory that the wire's own objects for the call take. */
  wireBytes: number;
}

export class Dispatcher {
  readonly routes: readonly Route[];
  readonly limits: LimitValues;
  readonly #byPath: Map<string, Route | undefined>;

  constructor(
    readonly agent: Agent,
    readonly meters: Meters,
    connections: () => number,
  ) {
    const own = [
      ...processRoutes(agent),
      readyRoute(agent),
      screenRoute(agent),
      ...sessionRoutes(agent),
      ...systemRoutes(agent),
      ...fileRoutes(agent),
      ...watchRoutes(agent),
      ...syncRoutes(agent),
      ...tunnelRoutes(agent),
      statsRoute(agent, connections),
    ].map((route) => guarded(route, agent.capabilities));
    this.routes = [...own, ...standardRoutes(agent, [...new Set(own.map(({ method }) => method.parent))])];
    this.limits = agent.engine.limits;
    this.#byPath = new Map(this.routes.map((route) => [pathOf(route.method), route]));
    this.#byPath.set(REFLECTION_ALIAS.path, this.#byPath.get(REFLECTION_ALIAS.of));
  }

  routeAt(path: string): Route | undefined {
    return this.#byPath.get(path);
  }

  /**
   * Returns undefined if there is not even memory to refuse the call. Otherwise the wire must close the call's meter
   * when it is done.
   */
  begin(client: Client, { route, authorization, wireBytes, hangUp, cutOff }: Opening): ServedCall | undefined {
    const refusal = refuseToken(this.agent.management.tokenDigest, authorization);
    if (!refusal) client.admit();
    const overheadBytes = wireBytes + heldBytes(route);
    const priority = route && CONTROL.has(route.method.name) ? "control" : "ordinary";
    const meter = this.meters.open({ peer: client.peer, refusal, hangUp, cutOff, overheadBytes, priority });
    return meter && new ServedCall(route, meter, this.limits);
  }

  /** If the agent requires no token, answering a ping is enough to authenticate a connection. */
  notePingAnswered(client: Client): void {
    if (this.agent.management.tokenDigest === undefined) client.admit();
  }
}

function heldBytes(route: Route | undefined): number {
  if (route?.kind === "events") return 2 * SMALL_EVENT_BYTES;
  return route?.kind === "stream" ? (route.heldBytes ?? 0) : 0;
}
