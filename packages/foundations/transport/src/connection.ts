import type { Duplex } from "node:stream";

/** A byte stream to an agent. */
export interface Connection extends Duplex {
  /** `ref` and `unref` set whether the connection keeps the process alive, as they do for a socket. */
  ref(): unknown;
  unref(): unknown;
  /** For a `command:` or `local:` target: resolves once the program has ended. */
  readonly finished?: Promise<void>;
}

/** A target could not be reached, or its connection failed. */
export class DialError extends Error {
  override name = "DialError";
  /** True if retrying, for example while the guest boots, cannot help. */
  readonly permanent: boolean;

  constructor(message: string, options: { permanent?: boolean; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.permanent = options.permanent ?? false;
  }
}
