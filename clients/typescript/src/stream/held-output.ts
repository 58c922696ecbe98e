import { ProcessService } from "@guestwire/protocol";
import type { ExecutionRecord } from "../api/records.ts";
import { hasCode } from "../error.ts";
import { after, forEachAtOnce } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { Retries } from "../wire/retries.ts";
import type { HandleContext } from "./handle-context.ts";

// Past this count the oldest executions are forgotten here. The backend frees them after `abandon_after_ms`.
const MAX_REMEMBERED = 65_536;
const CALLS_AT_ONCE = 256;
// Since the backend frees them in the end anyway, freeing is not worth a long wait for a guest that may be gone.
const RECONNECT_LIMIT_MS = 3000;
const CALL_LIMIT_MS = 15_000;

/** The finished executions whose output or ending the backend still keeps for this client. `dispose` frees them. */
export class HeldOutput {
  readonly #channel: Channel;
  readonly #byId = new Map<string, { owner: HandleContext["caller"]; endCursor: number; acknowledged: number }>();

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  add(owner: HandleContext["caller"], { outputBytes, acknowledged }: ExecutionRecord): void {
    this.#byId.set(owner.id, { owner: { ...owner }, endCursor: outputBytes, acknowledged });
    if (this.#byId.size > MAX_REMEMBERED) this.#byId.delete(this.#byId.keys().next().value as string);
  }

  delete(id: string): void {
    this.#byId.delete(id);
  }

  /** Acknowledges each log to its end, read or not, and confirms the ending. It never rejects. */
  async freeAll(reconnectMs = RECONNECT_LIMIT_MS): Promise<void> {
    const channel = this.#channel;
    const held = [...this.#byId.values()];
    this.#byId.clear();
    const giveUp = new AbortController();
    await forEachAtOnce(held, CALLS_AT_ONCE, async ({ owner, endCursor, acknowledged }) => {
      const request = { ...owner, cursor: BigInt(endCursor) };
      const call = { signal: giveUp.signal, retries: new Retries(channel, reconnectMs) };
      const stopTimer = after(CALL_LIMIT_MS, () => giveUp.abort());
      try {
        if (acknowledged < endCursor) await channel.call(ProcessService.method.ack, request, call);
        channel.confirmations.add(owner.id);
      } catch (error) {
        // Any other refusal means that the execution is gone, or is another owner's.
        if (hasCode(error, "UNAVAILABLE")) giveUp.abort();
      } finally {
        stopTimer();
      }
    });
  }
}
