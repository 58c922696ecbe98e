import { aborted } from "../error.ts";
import { onAbort, throwIfAborted } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";

/** The part of the backend's budget that one client's changes may fill, and the most whatever the budget. */
const BUDGET_SHARE = 1 / 4;
const MAX_BYTES = 32 * 1024 * 1024;
/** What a call counts for beside its content. */
const CALL_BYTES = 32 * 1024;

const queues = new WeakMap<Channel, SendQueue>();

/** Bounds the changes that one client has on their way. The others wait here, in order. */
export class SendQueue {
  /** When the backend last took some content. While that goes on, a refused change has reason to wait. */
  progressAt = 0;
  #bytes = 0;
  readonly #waiting = new Set<{ bytes: number; admit: () => void }>();

  static of(channel: Channel): SendQueue {
    const queue = queues.get(channel) ?? new SendQueue(channel);
    queues.set(channel, queue);
    return queue;
  }

  private constructor(private readonly channel: Channel) {}

  /** Resolves with the way to leave, which may be called more than once. */
  async enter(contentBytes: number, signal: AbortSignal | undefined): Promise<() => void> {
    throwIfAborted(signal);
    let bytes = contentBytes + CALL_BYTES;
    await new Promise<void>((resolve, reject) => {
      const admit = (): void => {
        stopListening();
        resolve();
      };
      const waiter = { bytes, admit };
      const stopListening = onAbort(signal, () => {
        this.#waiting.delete(waiter);
        reject(aborted(signal as AbortSignal));
        this.#admitNext();
      });
      this.#waiting.add(waiter);
      this.#admitNext();
    });
    return () => {
      this.#bytes -= bytes;
      bytes = 0;
      this.#admitNext();
    };
  }

  #admitNext(): void {
    const maxBytes = Math.min(MAX_BYTES, this.channel.limit("memoryBudgetBytes") * BUDGET_SHARE);
    for (const waiter of this.#waiting) {
      if (this.#bytes > 0 && this.#bytes + waiter.bytes > maxBytes) return;
      this.#waiting.delete(waiter);
      this.#bytes += waiter.bytes;
      waiter.admit();
    }
  }
}
