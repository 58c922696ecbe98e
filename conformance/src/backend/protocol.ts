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
import { bindTransport, type Line, openLine } from "./transport.ts";

export interface ProtocolOptions {
  target: string;
  token?: string;
  /** Default: Connect, binary, over HTTP/2, or over HTTP/1.1 for a URL that speaks nothing else. */
  wire?: Partial<Wire>;
}

interface Greeting {
  line: Line;
  wire: Wire;
  info: InfoResponse;
}

/** What the greeting has settled for every session. */
interface Known extends ProtocolOptions {
  wire: Wire;
  offers: ReadonlySet<string>;
  /** The one connection, if no other can be made. */
  shared: Line | undefined;
  oneshot: boolean;
}

/** `run` fires when the run is over. */
export async function protocolAdapter(options: ProtocolOptions, run: AbortSignal): Promise<Adapter> {
  const { line, wire, info } = await greet(options, run);
  const offers = new Set([...Object.keys(FEATURES), ...info.capabilities]);
  if (isOneshot(info)) for (const feature of FEATURES_BEYOND_ONESHOT) offers.delete(feature);
  const undeclared = wireCapabilities(wire).find((capability) => !offers.has(capability));
  if (undeclared) throw new SetupError(`the backend does not declare "${undeclared}": choose another wire format`);
  // A backend without "resume" may be private to its connection, so all cases share the first.
  const shared = offers.has("resume") ? undefined : line;
  if (shared) shared.neverRedial();
  else await line.close();
  return {
    name: `${info.name} ${info.version}`,
    offers,
    info,
    wire,
    open: (signal, journal) =>
      openSession({ ...options, wire, offers, shared, oneshot: isOneshot(info) }, signal, journal),
    close: () => line.close(),
  };
}

async function greet({ target, token, wire: chosen }: ProtocolOptions, signal: AbortSignal): Promise<Greeting> {
  const attempt = async (http: Wire["http"]): Promise<Greeting> => {
    const wire: Wire = { protocol: chosen?.protocol ?? "connect", encoding: chosen?.encoding ?? "binary", http };
    const line = openLine(target, wire);
    signal.addEventListener("abort", () => void line.close());
    return {
      line,
      wire,
      info: await createClient(SystemService, bindTransport(line.transport, token, signal)).info({}),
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
  { target, token, wire, offers, shared, oneshot }: Known,
  signal: AbortSignal,
  journal: Journal | undefined,
): Promise<Session> {
  const ids = new Set<string>();
  const refusals: Unsupported[] = [];
  const id = (made = `conformance-${randomUUID()}`): string => {
    ids.add(made);
    return made;
  };
  const over = (line: Line, bearer: string | undefined): Connection => {
    let transport = bindTransport(line.transport, bearer, signal);
    if (journal) transport = journalTransport(transport, journal);
    if (oneshot) transport = oneshotTransport(transport, offers, (refusal) => refusals.push(refusal));
    const process = createClient(ProcessService, transport);
    const backend = generatedClientBackend(process, offers, id);
    return {
      process,
      system: createClient(SystemService, transport),
      transport,
      backend,
      close: () => void line.close(),
    };
  };
  const connect = (options: ConnectOptions = {}): Connection => {
    signal.throwIfAborted();
    const line = openLine(options.target ?? target, { ...wire, ...options.wire });
    signal.addEventListener("abort", () => void line.close());
    return over(line, options.token === null ? undefined : (options.token ?? token));
  };
  const connection = shared ? over(shared, token) : connect();
  const info = await connection.system.info({});
  return {
    backend: connection.backend,
    protocol: { connection, info, target, token, wire, id, ids, refusals, connect },
  };
}
