import { Deferred } from "../waiting.ts";
import { type Exchange, type Link, LinkError, type LinkRequest, type Receiver } from "../wire/link.ts";

const FINISH_WAIT_MS = 5000;

/** The link of a browser. `fetch` sends a whole request before it reads the response. */
export class FetchLink implements Link {
  readonly duplex = false;
  readonly #baseUrl: string;

  constructor(baseUrl: string) {
    this.#baseUrl = baseUrl;
  }

  open(request: LinkRequest, receiver: Receiver): Exchange {
    return new FetchExchange(this.#baseUrl + request.path, request, receiver);
  }

  // The browser owns the connections: it dials them again, and closes them.
  setResumable(): void {}
  async close(): Promise<void> {}
}

class FetchExchange implements Exchange {
  /** `fetch` does not tell a refused connection from one that was cut. */
  readonly sent = true;
  readonly #abort = new AbortController();
  #receiver: Receiver | undefined;
  #resumed: Deferred<void> | undefined;
  #finishing: ReturnType<typeof setTimeout> | undefined;

  constructor(url: string, request: LinkRequest, receiver: Receiver) {
    this.#receiver = receiver;
    this.#run(url, request)
      .then(
        () => this.#receiver?.end(),
        (cause) => this.#receiver?.fail(new LinkError((cause as Error).message, false, cause)),
      )
      .finally(() => clearTimeout(this.#finishing));
  }

  write(): void {
    throw new LinkError("a browser cannot add to a request that it has sent", true);
  }

  pause(): void {
    this.#resumed ??= new Deferred();
  }

  resume(): void {
    this.#resumed?.resolve();
    this.#resumed = undefined;
  }

  // Reading to the end keeps an HTTP/1.1 connection fit for the next call.
  finish(): void {
    this.#receiver = undefined;
    this.resume();
    this.#finishing ??= setTimeout(() => this.cancel(), FINISH_WAIT_MS);
  }

  cancel(): void {
    this.#receiver = undefined;
    this.resume();
    this.#abort.abort();
  }

  async #run(url: string, { headers, body }: LinkRequest): Promise<void> {
    const { signal } = this.#abort;
    const response = await fetch(url, { method: "POST", headers, body, signal, redirect: "error" });
    this.#receiver?.head(response.status, response.headers.get("content-type") ?? "");
    for (const reader = response.body?.getReader(); reader; await this.#resumed?.promise) {
      const { done, value } = await reader.read();
      if (done) return;
      this.#receiver?.data(value);
    }
  }
}
