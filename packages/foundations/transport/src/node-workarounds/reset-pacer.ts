import { type ClientHttp2Stream, constants } from "node:http2";

// A Node server drops a connection that sends more than 1,000 resets in a burst, or more than 33 a second after that.
const RESET_BURST = 500;
const RESETS_PER_SECOND = 25;
const RETRY_MS = 200;

/** Resets the streams of one HTTP/2 connection no faster than a Node server allows. */
export class ResetPacer {
  readonly #waiting = new Set<ClientHttp2Stream>();
  #credit = RESET_BURST;
  #creditAt = performance.now();
  #timer: NodeJS.Timeout | undefined;

  /**
   * Whether any stream is waiting for its reset. Such streams still count against the peer's limit on concurrent
   * streams.
   */
  get behind(): boolean {
    return this.#waiting.size > 0;
  }

  reset(stream: ClientHttp2Stream): void {
    this.#waiting.add(stream.pause().once("close", () => this.#waiting.delete(stream)));
    this.#send();
  }

  #send(): void {
    const now = performance.now();
    this.#credit = Math.min(RESET_BURST, this.#credit + ((now - this.#creditAt) / 1000) * RESETS_PER_SECOND);
    this.#creditAt = now;
    for (const stream of this.#waiting) {
      if (this.#credit < 1) {
        clearTimeout(this.#timer);
        this.#timer = setTimeout(() => this.#send(), RETRY_MS).unref();
        return;
      }
      this.#credit--;
      this.#waiting.delete(stream);
      stream.close(constants.NGHTTP2_CANCEL);
      stream.destroy();
    }
  }
}
