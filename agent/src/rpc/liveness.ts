import type { Duplex } from "node:stream";
import { keepAlive, type Pingable } from "@guestwire/transport/listen";
import { log } from "../log.ts";
import type { Client, Dispatcher } from "./dispatcher.ts";

/** Closes a connection that stops answering pings. */
export function watchLiveness(session: Pingable, connection: Duplex, client: Client, dispatcher: Dispatcher): void {
  const { agent, limits } = dispatcher;
  // A private agent's caller may be suspended for any length of time. Its pipe closes if the caller really goes away.
  if (agent.private) return;
  keepAlive(session, connection, limits, {
    onAnswer: () => dispatcher.notePingAnswered(client),
    onSilence: () => log("info", "connection-silent", { silenceMs: limits.silenceMs }),
  });
}
