import type { ConnectionEvent } from "@guestwire/client";
import { note } from "./exit.ts";

/** Shows a change of the connection's state in its own way, and returns false if it wants the usual line instead. */
type Interceptor = (event: ConnectionEvent) => boolean;

let interceptor: Interceptor | undefined;

/** Tells the user that the connection was lost or is back, with a line on stderr unless the event is intercepted. */
export function reportConnection(event: ConnectionEvent): void {
  if (interceptor?.(event)) return;
  note(event.state === "lost" ? `reconnecting: ${event.error.message}` : "reconnected");
}

/** Sets the interceptor, or with undefined removes it. */
export function interceptConnectionNotices(next: Interceptor | undefined): void {
  interceptor = next;
}
