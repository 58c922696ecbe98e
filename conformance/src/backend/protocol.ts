// The adapter for a backend of the guestwire protocol. It calls Info once to learn the backend's capabilities and a
// wire format that works, and then gives each case its own connection where the backend allows that.
import { randomUUID } from "node:crypto";
import { createClient } from "@connectrpc/connect";
import { type Capability, type InfoResponse, ProcessService, SystemService } from "@guestwire/protocol";
import { parseTarget } from "@guestwire/transport";
import type { Journal } from "../journal/journal.ts";
import { journalTransport } from "../journal/transport.ts";
import { FEATURES_BEYOND_ONESHOT, isOneshot, oneshotTransport } from "../profiles/oneshot.ts";
import { type Adapter, type Session, SetupError } from "./adapter.ts";
import { BackendError, FEATURES, type Unsupported } from "./backend.ts";
import type { Connection, ConnectOptions, Wire } from "./connection.ts";
import { fromRpcError } from "./errors.ts";
import { generatedClientBackend } from "./generated-client.ts";
import { bindTransport, type Channel, openChannel } from "./transport.ts";

export interface ProtocolOptions {
  target: string;
  token?: string;
  /** Default: Connect, binary, over HTTP/2, or over HTTP/1.1 for a URL that speaks nothing else. */
  wire?: Partial<Wire>;
}

interface FirstContact {
  channel: Channel;
  wire: Wire;
  info: InfoResponse;
}

/** What the first Info call established, which every session uses. */
interface SessionOptions extends ProtocolOptions {
  wire: Wire;
  offers: ReadonlySet<string>;
  /** The connection that all cases share, if a second connection might reach a different backend. */
  shared: Channel | undefined;
  oneshot: boolean;
}

/** `run` fires when the run is over. */
export async function protocolAdapter(options: ProtocolOptions, run: AbortSignal): Promise<Adapter> {
  const { channel, wire, info } = await callInfo(options, run);
  const offers = new Set([...Object.keys(FEATURES), ...info.capabilities]);
  if (isOneshot(info)) for (const feature of FEATURES_BEYOND_ONESHOT) offers.delete(feature);
  const undeclared = wireCapabilities(wire).find((capability) => !offers.has(capability));
  if (undeclared) throw new SetupError(`the backend does not declare "${undeclared}": choose another wire format`);
  // A backend without "resume" may exist for one connection only, so all cases share the first connection.
  const shared = offers.has("resume") ? undefined : channel;
  if (shared) shared.neverRedial();
  else await channel.close();
  return {
    name: `${info.name} ${info.version}`,
    offers,
    info,
    wire,
    open: (signal, journal) =>
      openSession({ ...options, wire, offers, shared, oneshot: isOneshot(info) }, signal, journal),
    close: () => channel.close(),
  };
}

/**
 * Calls Info. For a URL with no chosen HTTP version it tries HTTP/2 and then HTTP/1.1. If both fail, it throws the
 * HTTP/1.1 error only if that is a typed answer from the backend.
 */
async function callInfo({ target, token, wire: chosen }: ProtocolOptions, signal: AbortSignal): Promise<FirstContact> {
  const attempt = async (http: Wire["http"]): Promise<FirstContact> => {
    const wire: Wire = { protocol: chosen?.protocol ?? "connect", encoding: chosen?.encoding ?? "binary", http };
    const channel = openChannel(target, wire);
    signal.addEventListener("abort", () => void channel.close());
    return {
      channel,
      wire,
      info: await createClient(SystemService, bindTransport(channel.transport, token, signal)).info({}),
    };
  };
  if (chosen?.http || chosen?.protocol === "frames" || parseTarget(target).kind !== "http")
    return attempt(chosen?.http ?? "2");
  return attempt("2").catch((first: unknown) =>
    attempt("1.1").catch((second: unknown) => {
      const answer = fromRpcError(second);
      throw answer instanceof BackendError && answer.code ? second : first;
    }),
  );
}

function wireCapabilities({ protocol, encoding, http }: Wire): Capability[] {
  return [
    ...(protocol === "connect" ? [] : [`wire.${protocol}` as const]),
    ...(encoding === "json" ? ["wire.json" as const] : []),
    ...(http === "1.1" ? ["wire.http1" as const] : []),
  ];
}

async function openSession(
  { target, token, wire, offers, shared, oneshot }: SessionOptions,
  signal: AbortSignal,
  journal: Journal | undefined,
): Promise<Session> {
  const ids = new Set<string>();
  const refusals: Unsupported[] = [];
  const id = (made = `conformance-${randomUUID()}`): string => {
    ids.add(made);
    return made;
  };
  const over = (channel: Channel, bearer: string | undefined): Connection => {
    let transport = bindTransport(channel.transport, bearer, signal);
    if (journal) transport = journalTransport(transport, journal);
    if (oneshot) transport = oneshotTransport(transport, offers, (refusal) => refusals.push(refusal));
    const process = createClient(ProcessService, transport);
    const backend = generatedClientBackend(process, offers, id);
    return {
      process,
      system: createClient(SystemService, transport),
      transport,
      backend,
      close: () => void channel.close(),
    };
  };
  const connect = (options: ConnectOptions = {}): Connection => {
    signal.throwIfAborted();
    const channel = openChannel(options.target ?? target, { ...wire, ...options.wire });
    signal.addEventListener("abort", () => void channel.close());
    return over(channel, options.token === null ? undefined : (options.token ?? token));
  };
  const connection = shared ? over(shared, token) : connect();
  const info = await connection.system.info({});
  return {
    backend: connection.backend,
    protocol: { connection, info, target, token, wire, id, ids, refusals, connect },
  };
}
