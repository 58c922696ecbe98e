// The call proxy's side for frames. It acts as a backend to the client, checks that the client follows the rules of
// frames, and forwards calls over one shared connection to the real backend.
import { fromBinary } from "@bufbuild/protobuf";
import { codeFromString } from "@connectrpc/connect/protocol-connect";
import { EndSchema, GreetingSchema, type Open, OpenSchema } from "@guestwire/protocol";
import { encode, frame, GREETING, OPEN, prefixed } from "../../frames/bytes.ts";
import type { RawCall } from "../../frames/call.ts";
import { RawCaller } from "../../frames/caller.ts";
import { RawConnection } from "../../frames/connection.ts";
import type { ProxiedCall, WireProxy } from "./call.ts";

const CREDIT_BYTES = 1 << 20;

/** How the proxy treats a client. A case may choose values that are allowed, but that few backends use. */
export interface FrameSettings {
  maxCalls?: number;
  /** The initial credit of each request, which is also the most request data that can be in flight. */
  credit?: number;
  /** The largest payload of a DATA frame in an answer. */
  frameBytes?: number;
  /** If set, the Greeting carries this instance id, and names each connection by its index in `connections`. */
  instanceId?: () => string;
}

export interface FramesProxy extends WireProxy {
  connections: RawConnection[];
}

export function proxyFrames(
  upstream: string,
  onCall: (call: ProxiedCall) => unknown,
  { maxCalls = 1000, credit = CREDIT_BYTES, frameBytes, instanceId }: FrameSettings,
): FramesProxy {
  const connections: RawConnection[] = [];
  let dialled: Promise<RawCaller> | undefined;
  const openUpstream = async ({ path, authorization, timeoutMs }: Open): Promise<RawCall> => {
    dialled ??= RawCaller.dial(upstream).then((caller) => caller.offer());
    const caller = await dialled;
    if (caller.closed) dialled = undefined;
    return caller.open({ path, authorization, timeoutMs, credit: CREDIT_BYTES });
  };
  return {
    connections,
    accept(socket) {
      const connection = new RawConnection(socket);
      const place = connections.push(connection) - 1;
      let lastNumber = 0;
      connection.onFrame = (type, number, payload) => {
        if (type !== OPEN) return;
        if (number <= lastNumber) return connection.violate("a call's number", `more than ${lastNumber}`, `${number}`);
        if (connection.openCalls >= maxCalls)
          return connection.violate("open calls", `at most ${maxCalls}`, "one more");
        lastNumber = number;
        const open = fromBinary(OpenSchema, payload);
        const client = connection.track(number, { send: open.credit, receive: credit });
        const handle = async (): Promise<unknown> => onCall(proxiedCall(client, open, openUpstream, frameBytes));
        handle().catch(() => client.reset());
      };
      const naming = instanceId && { instanceId: instanceId(), connectionName: Buffer.from(String(place)) };
      connection.send(frame(GREETING, 0, encode(GreetingSchema, { maxCalls, credit, ...naming })));
    },
    async close() {
      await dialled?.then((caller) => caller.close()).catch(() => {});
    },
  };
}

function proxiedCall(
  client: RawCall,
  open: Open,
  openUpstream: (open: Open) => Promise<RawCall>,
  frameBytes: number | undefined,
): ProxiedCall {
  // Read the first message at once, so that it can be forwarded even after the client has given up.
  const first = client.nextMessage().catch(() => undefined);

  const passRequest = async (backend: RawCall): Promise<void> => {
    for (let message = await first; message && !backend.ending; message = await client.nextMessage()) {
      await backend.write(prefixed(message), { giveUp: () => backend.ending });
    }
    // Forward END only if the client sent it, so that the backend does not take a truncated request for a complete one.
    if (client.ending && !backend.ending) backend.end();
  };
  /**
   * Forwards the request, and resolves when the answer has begun. If the client leaves after that, the backend's call
   * is reset.
   */
  const send = async (): Promise<RawCall> => {
    if (!(await first) && !client.ending) throw new Error("the client left before it had sent a message");
    const backend = await openUpstream(open);
    passRequest(backend).catch(() => backend.reset());
    await backend.connection.until(() => backend.receivedBytes > 0 || backend.ending || backend.wasReset);
    const giveUp = (): void => (backend.ending ? backend.connection.forget(backend) : backend.reset());
    client.connection.until(() => client.lost || answered).then(giveUp, giveUp);
    return backend;
  };
  let answered = false;
  const finish = (ending?: Uint8Array): void => {
    answered = true;
    client.end(ending);
    client.connection.forget(client);
  };
  const forwardChanged: ProxiedCall["forwardChanged"] = async (change) => {
    const backend = await send();
    for (let message = await backend.nextMessage(); message; message = await backend.nextMessage()) {
      await client.write(Buffer.concat(change(message).map(prefixed)), { frameBytes });
    }
    if (backend.ending) finish(backend.ending);
    else client.reset();
  };

  const refuse: ProxiedCall["refuse"] = (status, detail) =>
    finish(encode(EndSchema, { status: codeFromString(status), message: "refused by the proxy", detail }));
  async function* requests(): AsyncIterable<Uint8Array> {
    for (let message = await first; message; message = await client.nextMessage()) yield message;
  }

  return {
    frames: { number: client.number, history: open.history },
    method: open.path.slice(open.path.lastIndexOf("/") + 1),
    firstMessage: async () => (await first) ?? Promise.reject(new Error("the request has no message")),
    forward: () => forwardChanged((message) => [message]),
    forwardChanged,
    async forwardAndDropReply() {
      await send();
    },
    async forwardUntil(text) {
      const backend = await send();
      for (let message = await backend.nextMessage(); message; message = await backend.nextMessage()) {
        await client.write(prefixed(message), { frameBytes });
        if (message.includes(text)) break;
      }
      finish();
    },
    reset: () => client.reset(),
    answer: (body) =>
      void client.write(Buffer.from(body)).then(
        () => finish(),
        () => {},
      ),
    refuse,
    serve: () => ({
      requests: requests(),
      send: (message) => client.write(prefixed(message)),
      async sendHalf(message) {
        await client.write(prefixed(message).subarray(0, -Math.ceil(message.length / 2)));
        await client.connection.ping();
      },
      end: (status, detail) => (status ? refuse(status, detail) : finish()),
    }),
  };
}
