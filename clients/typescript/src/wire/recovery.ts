import type { ConnectionEvent } from "../api/options.ts";
import { hasCode, VMError } from "../error.ts";
import { sleep, within } from "../waiting.ts";
import { LinkError } from "./errors.ts";

const FIRST_DELAY_MS = 10;
const MAX_DELAY_MS = 1000;

/** Whether the same call may succeed later. */
export function isTransient(error: unknown): error is VMError {
  return hasCode(error, "UNAVAILABLE") && !(error instanceof LinkError && error.permanent);
}

/**
 * The delay after this many failures in a row. There is none after the first. It has jitter, so that callers do not all
 * retry at once.
 */
export function backoffMs(failures: number): number {
  return failures < 2 ? 0 : Math.min(MAX_DELAY_MS, FIRST_DELAY_MS * 1.5 ** (failures - 2)) * (0.5 + Math.random() / 2);
}

interface Search {
  found: Promise<true>;
  abort: AbortController;
  waiters: number;
  lastError: VMError | undefined;
}

/**
 * Waits for a lost backend to come back, by calling Info until that is answered. All the calls that are waiting share
 * one such search.
 */
export class Recovery {
  readonly #probe: (signal: AbortSignal) => Promise<unknown>;
  readonly #tell: (event: ConnectionEvent) => void;
  #search: Search | undefined;
  #lost = false;

  constructor(probe: (signal: AbortSignal) => Promise<unknown>, tell: ((event: ConnectionEvent) => void) | undefined) {
    this.#probe = probe;
    // The callback runs in a microtask of its own. If it throws, that is an uncaught error of the application, and no
    // call fails.
    this.#tell = (event) => tell && queueMicrotask(() => tell(event));
  }

  /** Resolves with nothing once the backend answers, or with the last failure after `limitMs`. */
  async wait(limitMs: number, signal: AbortSignal | undefined, cause?: VMError): Promise<VMError | undefined> {
    if (cause && !this.#lost) {
      this.#lost = true;
      this.#tell({ state: "lost", error: cause });
    }
    this.#search ??= this.#begin();
    const search = this.#search;
    search.waiters++;
    try {
      if (await within(limitMs, search.found, signal)) return undefined;
      return search.lastError ?? cause ?? new VMError("UNAVAILABLE", "it does not answer");
    } finally {
      if (--search.waiters === 0 && this.#search === search) {
        this.#search = undefined;
        search.abort.abort();
      }
    }
  }

  /** To be called whenever the backend has answered. */
  reached(): void {
    if (this.#lost) this.#tell({ state: "restored" });
    this.#lost = false;
  }

  close(reason: VMError): void {
    this.#search?.abort.abort(reason);
  }

  #begin(): Search {
    const abort = new AbortController();
    const look = async (): Promise<true> => {
      for (let failures = 1; ; failures++) {
        try {
          await this.#probe(abort.signal);
          return true;
        } catch (error) {
          if (!isTransient(error)) throw error;
          search.lastError = error;
        }
        await sleep(backoffMs(failures + 1), abort.signal);
      }
    };
    const found = look().finally(() => {
      if (this.#search === search) this.#search = undefined;
    });
    const search: Search = { found, abort, waiters: 0, lastError: undefined };
    return search;
  }
}
