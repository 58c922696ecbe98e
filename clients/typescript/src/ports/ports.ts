import { TunnelService } from "@guestwire/protocol";
import type { CallOptions } from "../api/options.ts";
import type { GuestPort, Tunnel, WaitForPortOptions } from "../api/ports.ts";
import { duration } from "../convert/numbers.ts";
import { toBytes } from "../convert/requests.ts";
import { VMError } from "../error.ts";
import { DEFAULT_READY_TIMEOUT_MS, EMPTY_POLL_PAUSE_MS, holdMsUntil } from "../long-poll.ts";
import { sleep } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { GuestConnection } from "./connection.ts";
import { describeEndpoint, endpointRequest } from "./endpoint.ts";

const BUFFER_BYTES = 256 * 1024;

export async function dial(channel: Channel, port: GuestPort, { signal }: CallOptions): Promise<Tunnel> {
  let output!: ReadableStreamDefaultController<Uint8Array>;
  let input!: WritableStreamDefaultController;
  let reading = true;
  let failure: VMError | undefined;
  const connection = new GuestConnection({
    data: (bytes) => {
      if (reading) output.enqueue(bytes);
      return (output.desiredSize ?? 0) > 0;
    },
    eof: () => {
      if (reading) output.close();
      reading = false;
    },
    fail: (error) => {
      input.error(error);
      failure = error;
      // Failing the stream drops its queue, which may hold a server's last answer. So wait until the queue is empty.
      if (reading && output.desiredSize === BUFFER_BYTES) output.error(error);
    },
  });
  const close = (): void => connection.close();
  const readable = new ReadableStream<Uint8Array>(
    {
      start: (controller) => {
        output = controller;
      },
      pull: () => {
        if (!failure) connection.resume();
        else if (output.desiredSize === BUFFER_BYTES) output.error(failure);
      },
      cancel: () => {
        reading = false;
        close();
      },
    },
    { highWaterMark: BUFFER_BYTES, size: (bytes) => bytes.length },
  );
  const writable = new WritableStream<Uint8Array | string>({
    start: (controller) => {
      input = controller;
      // `abort` is called only after the current write, which may block for ever. This signal fires at once.
      (controller as { signal?: AbortSignal }).signal?.addEventListener("abort", close);
    },
    write: (chunk) => connection.write(toBytes("chunk", chunk)),
    close: () => connection.end(),
    abort: close,
  });
  await connection.open(channel, endpointRequest(channel, port), signal);
  return { readable, writable, close, [Symbol.asyncDispose]: async () => close() };
}

export async function waitForPort(
  channel: Channel,
  port: GuestPort,
  { timeoutMs, signal }: WaitForPortOptions,
): Promise<void> {
  const endpoint = endpointRequest(channel, port);
  const limitMs = duration("timeoutMs", timeoutMs) ?? DEFAULT_READY_TIMEOUT_MS;
  for (const deadline = performance.now() + limitMs; ; await sleep(EMPTY_POLL_PAUSE_MS, signal)) {
    const waitMs = holdMsUntil(deadline);
    const { listening } = await channel.call(
      TunnelService.method.waitForPort,
      { ...endpoint, waitMs },
      { signal, holdMs: waitMs },
    );
    if (listening) return;
    if (performance.now() + EMPTY_POLL_PAUSE_MS < deadline) continue;
    throw new VMError("TIMED_OUT", `nothing listened on ${describeEndpoint(port)} of the guest within ${limitMs} ms`);
  }
}
