import type { CallOptions } from "../api/options.ts";
import type { ForwardOptions, GuestAddress, ReverseOptions, WaitForPortOptions } from "../api/ports.ts";
import { accepting, type Check, callback, number, options, required, signal, text } from "./checks.ts";

const address = options<GuestAddress>({ host: text, port: number });
const portOrPath = accepting("a port number, a socket's path or { host, port }", (value) =>
  ["number", "string"].includes(typeof value),
);
const portOrSocket = accepting("a port number or a socket's path", (value) =>
  ["number", "string"].includes(typeof value),
);
const port: Check = (value, field) => (value && typeof value === "object" ? address : portOrPath)(value, field);

export const PORT_METHODS = {
  dial: { port, options: options<CallOptions>({ signal }) },
  forward: {
    port,
    options: options<ForwardOptions>({ localPort: number, localHost: text, onError: callback, signal }),
  },
  reverse: {
    options: required(
      options<ReverseOptions>({
        guestPort: portOrSocket,
        hostPort: portOrSocket,
        host: text,
        user: text,
        onError: callback,
        signal,
      }),
    ),
  },
  waitForPort: { port, options: options<WaitForPortOptions>({ timeoutMs: number, signal }) },
};
