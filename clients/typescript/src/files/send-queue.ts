import { aborted } from "../error.ts";
import { onAbort, throwIfAborted } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";

/** One client's changes in flight may fill this fraction of the backend's memory budget, up to `MAX_BYTES`. */
const BUDGET_SHARE = 1 / 4;
const MAX_BYTES = 32 * 1024 * 1024;
/** The overhead that each call is charged on top of its content. */
const CALL_BYTES = 32 * 1024;

const queues = new WeakMap<Channel, SendQueue>();

/** Limits the bytes of file changes that one client has in flight. Further changes wait here in FIFO order. */
export class SendQueue {
  /** When the backend last accepted content. A refused change keeps retrying while other changes make progress. */
  progressAt = 0;
  #bytes = 0;
  readonly #waiting = new Set<{ bytes: number; admit: () => void }>();

  static of(channel: Channel): SendQueue {
    const queue = queues.get(channel) ?? new SendQueue(channel);
    queues.set(channel, queue);
    return queue;
  }

  private constructor(private readonly channel: Channel) {}

  /** Waits until the change fits, and resolves with a function that releases its share. That function is idempotent. */
  async acquire(contentBytes: number, signal: AbortSignal | undefined): Promise<() => void> {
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
