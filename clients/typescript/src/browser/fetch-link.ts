import { createConnectTransport } from "@connectrpc/connect-web";
import { type Guard, guardedTransport } from "@guestwire/transport/calls";
import type { Link } from "../wire/link.ts";

const FINISH_WAIT_MS = 5000;

/** The browser's transport: Connect's own client on `fetch`. It is half duplex, so a request is sent whole first. */
export function fetchLink(baseUrl: string): Link {
  const options = { baseUrl, useBinaryFormat: true, binaryOptions: { readUnknownFields: false } };
  return {
    transport: guardedTransport((guard) =>
      createConnectTransport({ ...options, fetch: (url, init) => guardedFetch(guard, url as string, init) }),
    ),
    duplex: false,
    // The browser manages the connections, including reconnecting and closing them.
    setResumable: () => {},
    close: async () => {},
  };
}

async function guardedFetch(guard: Guard, url: string, init: RequestInit | undefined): Promise<Response> {
  init?.signal?.throwIfAborted();
  // `fetch` does not distinguish a refused connection from a broken one, so assume that the request was sent.
  guard.watch.sent = true;
  const abort = new AbortController();
  let reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  init?.signal?.addEventListener("abort", () => {
    if (!guard.answered || !reader) return abort.abort();
    // Reading the body to its end lets the browser reuse an HTTP/1.1 connection for the next call.
    const timer = setTimeout(() => abort.abort(), FINISH_WAIT_MS);
    const settle = (): void => clearTimeout(timer);
    reader.read().then(({ done }) => done && settle(), settle);
  });
  const responding = fetch(url, { ...init, signal: abort.signal }).then((response) => {
    const chunks = (response.body ?? new Blob([]).stream()).getReader();
    reader = chunks;
    const next = (): Promise<IteratorResult<Uint8Array>> => chunks.read() as Promise<IteratorResult<Uint8Array>>;
    return { status: response.status, header: response.headers, body: { [Symbol.asyncIterator]: () => ({ next }) } };
  });
  const { header, body } = await guard.check(responding);
  const messages = body[Symbol.asyncIterator]();
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    const { done, value } = await messages.next();
    if (done) controller.close();
    else controller.enqueue(value);
  };
  return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }), { headers: header });
}
