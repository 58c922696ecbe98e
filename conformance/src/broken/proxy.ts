// A proxy that turns a correct backend into a faulty one. The files beside it each describe faults, and name the case
// that must catch each. The tests run that case through this proxy and expect it to fail.
import { createServer } from "node:http2";
import type { DescMethod } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError, type HandlerContext, type MethodImpl } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import {
  type AckRequest,
  type CancelRequest,
  type CancelResponse,
  ErrorCode,
  ErrorDetailSchema,
  type Event,
  type ExecRequest,
  type ExecResponse,
  type Execution,
  FileService,
  type InfoResponse,
  ProcessService,
  SessionService,
  type SignalRequest,
  type SpawnRequest,
  Started,
  type StatsResponse,
  type StreamRequest,
  SyncService,
  SystemService,
  TunnelService,
  WatchService,
  type WriteInputRequest,
} from "@guestwire/protocol";
import { rethrowToCaller } from "../backend/errors.ts";
import { openChannel } from "../backend/transport.ts";
import { type Listener, listenFor } from "../relay/listen.ts";
import { type Methods, type Replacements, replacing } from "./replacing.ts";

const FRAMES = "wire.frames";

export type RealBackend = Client<typeof ProcessService>;

/** The hooks with which a fault changes the traffic. A hook that returns nothing changes its argument in place. */
export interface Tampering {
  /** Each request of Exec, Spawn, or a Stream that starts. */
  start?(request: ExecRequest | SpawnRequest): void;
  stream?(request: StreamRequest): void;
  input?(request: WriteInputRequest): void;
  ack?(request: AckRequest): void;
  signal?(request: SignalRequest): void;
  info?(response: InfoResponse): void;
  stats?(response: StatsResponse): void;
  /** Exec's answer. */
  result?(response: ExecResponse): void;
  /** Each record in an answer or an event. */
  record?(record: Execution): void;
  /** Replaces the events of a Stream. */
  events?(events: AsyncIterable<Event>): AsyncIterable<Event>;
  /** Replaces Cancel. */
  cancel?(request: CancelRequest, real: RealBackend): Promise<Pick<CancelResponse, "record">>;
  /** Replaces an error of Exec, by throwing another or by returning an answer. */
  execError?(error: ConnectError): ExecResponse;
  /** Replaces whole methods. The hooks above still apply around the replacements. */
  methods?: Replacements;
}

/**
 * Forwards every call except Confirm and Shutdown to `upstream`, changed only by `tampering`. The proxy speaks only
 * HTTP/2, so it removes frames from Info's capabilities.
 */
export async function startProxy(upstream: string, tampering: Tampering): Promise<Listener> {
  const channel = openChannel(upstream, { protocol: "connect", encoding: "binary", http: "2" });
  const real = replacing(channel.transport, tampering.methods);

  const start = (request: ExecRequest | SpawnRequest): void => {
    tampering.start?.(request);
    if (!request.requiredCapabilities.includes(FRAMES)) return;
    const value = { code: ErrorCode.UNSUPPORTED, capability: FRAMES, started: Started.NO };
    throw new ConnectError("this proxy has no frames", Code.Unimplemented, {}, [{ desc: ErrorDetailSchema, value }]);
  };

  const forward =
    <Request, Response extends object>(
      call: (request: Request, options: { signal: AbortSignal }) => Promise<Response>,
      tamper?: (request: Request) => void,
      tamperWithAnswer?: (response: Response) => void,
    ) =>
    async (request: Request, { signal }: HandlerContext): Promise<Response> => {
      tamper?.(request);
      const response = await call(request, { signal }).catch(rethrowToCaller);
      if ("record" in response && response.record) tampering.record?.(response.record as Execution);
      tamperWithAnswer?.(response);
      return response;
    };

  async function* stream(request: StreamRequest, { signal }: HandlerContext): AsyncIterable<Event> {
    if (request.execution.case === "start") start(request.execution.value);
    tampering.stream?.(request);
    const events = real.stream(request, { signal });
    try {
      for await (const event of tampering.events?.(events) ?? events) {
        if (event.kind.case === "record" || event.kind.case === "end") tampering.record?.(event.kind.value);
        yield event;
      }
    } catch (error) {
      rethrowToCaller(error);
    }
  }

  const handler = connectNodeAdapter({
    compressMinBytes: Number.MAX_SAFE_INTEGER,
    routes(router) {
      router.rpc(
        SystemService.method.info,
        forward(real.info, undefined, (info) => {
          info.capabilities = info.capabilities.filter((name) => name !== FRAMES);
          tampering.info?.(info);
        }),
      );
      router.rpc(SystemService.method.stats, forward(real.stats, undefined, tampering.stats));
      const others = [FileService, SessionService, SyncService, TunnelService, WatchService].flatMap(
        ({ methods }) => methods,
      );
      for (const method of [...others, SystemService.method.restored, SystemService.method.setDefaults])
        router.rpc(method, passOn(method, real));
      router.service(ProcessService, {
        exec: forward(async (request: ExecRequest, options) => {
          const response = await real.exec(request, options).catch(tampering.execError);
          tampering.result?.(response);
          return response;
        }, start),
        spawn: forward(real.spawn, (request) => start(request as SpawnRequest)),
        stream,
        attach: passOn(ProcessService.method.attach, real) as never,
        writeInput: forward<WriteInputRequest, object>(real.writeInput, tampering.input),
        ack: forward<AckRequest, object>(real.ack, tampering.ack),
        signal: forward<SignalRequest, object>(real.signal, tampering.signal),
        cancel: forward((request: CancelRequest) => tampering.cancel?.(request, real) ?? real.cancel(request)),
        readOutput: forward(real.readOutput),
        resize: forward(real.resize),
        get: forward(real.get),
        list: forward(real.list),
        wait: forward(real.wait),
        release: forward(real.release),
        waitUntilReady: forward(real.waitUntilReady),
        getScreen: forward(real.getScreen),
      });
    },
  });
  const server = createServer(handler);
  const listener = await listenFor(upstream, (socket) => {
    socket.allowHalfOpen = false;
    server.emit("connection", socket);
  });
  return { target: listener.target, close: () => channel.close().then(listener.close) };
}

/** The handler for a method that has no hook in `Tampering`. */
function passOn({ localName, methodKind }: DescMethod, real: Methods): MethodImpl<DescMethod> {
  const call = real[localName as keyof Methods] as (request: unknown, options: object) => unknown;
  if (methodKind === "unary")
    return ((request: unknown, { signal }: HandlerContext) =>
      (call(request, { signal }) as Promise<object>).catch(rethrowToCaller)) as never;
  return async function* (request: unknown, { signal }: HandlerContext) {
    try {
      yield* call(request, { signal }) as AsyncIterable<object>;
    } catch (error) {
      rethrowToCaller(error);
    }
  } as never;
}
