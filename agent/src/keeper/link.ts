// The socket to the keeper. agent/keeper/protocol.h describes each message.
//
// The keeper reads its requests whenever a signal wakes it, so the serving process sends it SIGCONT after a request
// that cannot wait. Changes that can wait are batched into one UPDATE message.
import { Descriptor, receiveMessage, sendMessage, setInherited } from "@guestwire/linux";
import { CHANGE, EVENT, MAX_MESSAGE_WORDS, REQUEST } from "./gen/protocol.ts";

/** If the keeper has not read or replied within this time, it is woken again. */
const WAKE_AFTER_MS = 1000;
const MAX_WAKES = 120;
/**
 * The keeper is woken once this many messages may be unread, because the kernel limits the descriptors that can be in
 * flight.
 */
const MAX_UNREAD = 32;
/** Changes that are not urgent are sent along with the next start's descriptors, or after this delay. */
const LAZY_MS = 20;
const MAX_LAZY_WORDS = 1024;

export class Link {
  /**
   * Called for each event from the keeper. That can happen in the middle of `ask`, so the handler should only record
   * the event. `words` and `fds` are valid until it returns.
   */
  onEvent: (words: Float64Array, fds: number[]) => void = () => {};
  /** Called when the keeper has died. The handler must end the process. */
  onGone: () => void = () => process.exit(1);
  readonly #socket: Descriptor;
  readonly #incoming = new Float64Array(MAX_MESSAGE_WORDS);
  readonly #outgoing = new Float64Array(MAX_MESSAGE_WORDS);
  readonly #keeperPid = process.ppid;
  /** How many messages were sent since the keeper was last woken. */
  #unread = 0;
  #changes: number[] = [];
  #lazyTimer: NodeJS.Timeout | undefined;

  constructor(fd: number) {
    setInherited(fd, false);
    this.#socket = new Descriptor(fd);
    this.#socket.whenReadable(() => this.#receive(0));
  }

  tell(request: number, args: readonly number[] = []): void {
    this.#sendWords(request, args, []);
    this.wake();
  }

  tellText(request: number, arg: number, text: string): void {
    const bytes = Buffer.from(text);
    this.#outgoing.set([request, arg, bytes.length]);
    new Uint8Array(this.#outgoing.buffer).set(bytes, 3 * 8);
    this.#send(3 + Math.ceil(bytes.length / 8), []);
    this.wake();
  }

  /** Sends a request, and blocks until the keeper has replied, which takes some tens of microseconds. */
  ask(request: number, args: readonly number[] = []): number[] {
    this.tell(request, args);
    for (let wakes = 0; ; ) {
      const count = this.#receive(WAKE_AFTER_MS);
      if (count === undefined) this.#wakeAgain(wakes++);
      else if (this.#incoming[0] === EVENT.reply) return Array.from(this.#incoming.subarray(1, count));
    }
  }

  /** Queues a change for the next UPDATE. `number` is a descriptor's key, or for `forget` a pid. */
  change(change: number, number: number): void {
    if (this.#changes.length >= MAX_LAZY_WORDS && change !== CHANGE.hold) this.flush();
    this.#changes.push(change, number);
    this.#lazyTimer ??= setTimeout(() => {
      this.#lazyTimer = undefined;
      this.flush();
      this.wake();
    }, LAZY_MS).unref();
  }

  /**
   * Sends the queued changes, with one descriptor for each `hold` among them. The keeper reads them when it next wakes.
   */
  flush(fds: readonly number[] = []): void {
    const changes = this.#changes;
    this.#changes = [];
    if (changes.length > 0) this.#sendWords(REQUEST.update, changes, fds);
    if (this.#unread >= MAX_UNREAD) this.wake();
  }

  /** Makes the keeper read what was sent. SIGCONT also resumes the keeper if a command has stopped it. */
  wake(): void {
    if (this.#unread > 0) this.#wakeAgain(0);
  }

  #sendWords(request: number, args: readonly number[], fds: readonly number[]): void {
    this.#outgoing[0] = request;
    this.#outgoing.set(args, 1);
    this.#send(1 + args.length, fds);
  }

  #send(count: number, fds: readonly number[]): void {
    const words = this.#outgoing.subarray(0, count);
    try {
      for (let wakes = 0; !sendMessage(this.#socket.fd, words, fds, WAKE_AFTER_MS); ) this.#wakeAgain(wakes++);
      this.#unread++;
    } catch (error) {
      this.#fail(error);
    }
  }

  #receive(waitMs: number): number | undefined {
    const fds: number[] = [];
    let count: number | undefined;
    try {
      count = receiveMessage(this.#socket.fd, this.#incoming, fds, waitMs);
    } catch (error) {
      this.#fail(error);
    }
    if (count === 0) this.onGone();
    if (count && this.#incoming[0] !== EVENT.reply) this.onEvent(this.#incoming.subarray(0, count), fds);
    return count;
  }

  #fail(error: unknown): never {
    if (["EPIPE", "ECONNRESET"].includes((error as NodeJS.ErrnoException).code ?? "")) this.onGone();
    throw error;
  }

  #wakeAgain(wakes: number): void {
    if (wakes >= MAX_WAKES) throw new Error("the keeper does not answer");
    this.#unread = 0;
    try {
      process.kill(this.#keeperPid, "SIGCONT");
    } catch {
      // The keeper has died. The socket will report that next, so it is handled there.
    }
  }
}
