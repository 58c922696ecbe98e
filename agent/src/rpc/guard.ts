import { rulesOf } from "@guestwire/protocol";
import type { Call } from "../call.ts";
import type { Capabilities } from "../system/capabilities.ts";
import type { Route } from "./route.ts";

/** Makes a route refuse every request unless the agent has the capability that the schema gives its method. */
export function guarded(route: Route, capabilities: Capabilities): Route {
  // The method's options are read at its first call, so that reading them does not slow down the agent's start.
  const check = (): void => {
    const { capability } = rulesOf(route.method);
    if (capability) capabilities.require(capability);
  };
  if (route.kind === "unary") {
    const handle: typeof route.handle = async (request, call) => {
      try {
        check();
        return await route.handle(request, call);
      } catch (error) {
        throw route.explain ? route.explain(request, error) : error;
      }
    };
    return { ...route, handle };
  }
  const checkingEach = <Open extends { receive(message: unknown): unknown }>(open: Open): Open => {
    const receive = open.receive.bind(open);
    open.receive = (message) => {
      check();
      return receive(message);
    };
    return open;
  };
  if (route.kind === "events") return { ...route, open: (call: Call) => checkingEach(route.open(call)) };
  return { ...route, open: (call, send) => checkingEach(route.open(call, send)) };
}
