import type { CallOptions } from "../api/options.ts";
import type { ForwardOptions, WaitForPortOptions } from "../api/ports.ts";
import { accepting, callback, number, options, signal, text } from "./checks.ts";

const port = accepting("a port number or a socket's path", (value) => ["number", "string"].includes(typeof value));

export const PORT_METHODS = {
  dial: { port, options: options<CallOptions>({ signal }) },
  forward: {
    port,
    options: options<ForwardOptions>({ localPort: number, localHost: text, onError: callback, signal }),
  },
  waitForPort: { port, options: options<WaitForPortOptions>({ timeoutMs: number, signal }) },
};
