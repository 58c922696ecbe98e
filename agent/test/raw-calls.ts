// Makes calls in every wire format without a client library, so that a test can leave one half sent or unread.
import { readdirSync, statSync } from "node:fs";
import { request as requestHttp1 } from "node:http";
import { type ClientHttp2Session, connect as connectHttp2 } from "node:http2";
import { connect as connectSocket } from "node:net";
import { join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { gzipSync } from "node:zlib";
import { create, type DescMethod, fromBinary, fromJsonString, toBinary } from "@bufbuild/protobuf";
import type { TestAgent } from "@guestwire/testing";
import { WriteBehind } from "@guestwire/transport";
import { pathOf } from "../src/rpc/route.ts";
import { RawFrames } from "./raw-frames.ts";

export const MiB = 1024 * 1024;

export interface Wire {
  name: string;
  protocol: "frames" | "connect" | "grpc" | "grpc-web";
  json?: boolean;
  http1?: boolean;
  gzip?: boolean;
  /** Sends a unary request with no Content-Length. */
  unannounced?: boolean;
  headers?: Record<string, string>;
  /** Further fields for the OPEN frame, besides the path. */
  open?: object;
}

export const FRAMES: Wire = { name: "frames", protocol: "frames" };
export const CONNECT: Wire = { name: "Connect", protocol: "connect" };
export const JSON_HTTP1: Wire = { name: "JSON on HTTP/1.1", protocol: "connect", json: true, http1: true };
export const JSON_HTTP2: Wire = {
  name: "JSON of no stated length",
  protocol: "connect",
  json: true,
  unannounced: true,
};
export const GRPC: Wire = { name: "gRPC", protocol: "grpc" };
export const GZIP: Wire = { name: "gRPC with gzip", protocol: "grpc", gzip: true };
export const WIRES: Wire[] = [
  FRAMES,
  CONNECT,
  { ...CONNECT, name: "Connect with no stated length", unannounced: true },
  JSON_HTTP1,
  JSON_HTTP2,
  GRPC,
  GZIP,
  { name: "gRPC-Web in JSON", protocol: "grpc-web", json: true, http1: true },
];

// biome-ignore lint/suspicious/noExplicitAny: a test reads whichever message its method has
type AnyMessage = any;

export interface Outcome {
  messages: AnyMessage[];
  /** The error's message, or "cut off" if the answer did not end properly. */
  error?: string;
}

export interface RawCall {
  request: Writable;
  /** Resolves once the answer's headers have come, or the call has failed. None of its body is read until `read`. */
  begun: Promise<unknown>;
  read(): Promise<Outcome>;
}

/** One caller of the agent. In frames and in HTTP/2, all its calls share one connection. */
export class RawCaller {
  #session: ClientHttp2Session | undefined;
  #frames: RawFrames | undefined;
  #lastSocket: Readable | undefined;
  readonly #sockets: { destroy(): void }[] = [];

  constructor(
    private readonly agent: TestAgent,
    readonly wire: Wire,
  ) {}

  /**
   * Encodes a whole request in this caller's wire format. `message` may be an object, or bytes that are already
   * encoded.
   */
  encode(method: DescMethod, message: object): Buffer {
    const { json, gzip } = this.wire;
    const plain =
      message instanceof Uint8Array
        ? message
        : json
          ? Buffer.from(JSON.stringify(toJson(message)))
          : toBinary(method.input, create(method.input, message));
    const bytes = gzip ? gzipSync(plain, { level: 1 }) : plain;
    if (!this.#isEnveloped(method)) return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    const header = Buffer.of(gzip ? 1 : 0, 0, 0, 0, 0);
    header.writeUInt32BE(bytes.length, 1);
    return Buffer.concat([header, bytes]);
  }

  call(method: DescMethod, message: object): Promise<Outcome> {
    return this.send(method, this.encode(method, message)).read();
  }

  send(method: DescMethod, body: Buffer): RawCall {
    const call = this.open(method, body.length);
    call.request.write(body);
    call.request.end();
    return call;
  }

  open(method: DescMethod, length?: number): RawCall {
    const { protocol, json, gzip, http1, unannounced } = this.wire;
    if (protocol === "frames") return this.#openInFrames(method);
    const enveloped = this.#isEnveloped(method);
    const headers = {
      "content-type": `application/${enveloped ? `${protocol}+` : ""}${json ? "json" : "proto"}`,
      ...(gzip && { "grpc-encoding": "gzip" }),
      ...(!enveloped && !unannounced && length !== undefined && { "content-length": length }),
      ...this.wire.headers,
    };
    const path = pathOf(method);
    const fields: Record<string, unknown> = {};
    const request = http1
      ? requestHttp1(`http://agent${path}`, { method: "POST", headers, createConnection: () => this.#dial() })
      : this.#connect().request({ ":method": "POST", ":path": path, ...headers });
    const begun = new Promise<Readable | undefined>((resolve) => {
      const events: NodeJS.EventEmitter = request;
      events.on("error", () => resolve(undefined)).on("close", () => resolve(undefined));
      events.on("trailers", (trailers) => Object.assign(fields, trailers));
      events.on("response", (response) => {
        Object.assign(fields, http1 ? { ...response.headers, ":status": response.statusCode } : response);
        resolve(http1 ? response.on("error", () => {}) : request);
      });
    });
    const read = async (): Promise<Outcome> => {
      const body = await readAll(await begun);
      if (!body || body.length < Number(fields["content-length"] ?? 0)) return { messages: [], error: "cut off" };
      return this.#parse(method, body, fields);
    };
    return { request, begun, read };
  }

  /**
   * Gives the agent unlimited flow-control credit, and then stops reading the connection, as a suspended program would.
   */
  async suspend(): Promise<void> {
    if (this.wire.protocol === "frames") return this.#connectInFrames().suspend();
    const session = this.#connect();
    await new Promise((resolve) => session.settings({ initialWindowSize: 2 ** 30 }, resolve));
    session.setLocalWindowSize(2 ** 30);
    // `resume` is disabled, because the HTTP/2 session would resume the socket after each write.
    const socket = this.#lastSocket as Readable;
    socket.pause().resume = () => socket;
  }

  close(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  #isEnveloped({ methodKind }: DescMethod): boolean {
    return this.wire.protocol !== "connect" || methodKind !== "unary";
  }

  #dial(): ReturnType<typeof connectSocket> {
    const socket = connectSocket(this.agent.socketPath).on("error", () => {});
    this.#sockets.push(socket);
    this.#lastSocket = socket;
    return socket;
  }

  #connectInFrames(): RawFrames {
    if (!this.#frames || this.#frames.closed) this.#frames = new RawFrames(this.#dial());
    return this.#frames;
  }

  #openInFrames(method: DescMethod): RawCall {
    const call = this.#connectInFrames().open({ path: pathOf(method), ...this.wire.open });
    const read = async (): Promise<Outcome> => {
      const { body, end } = await call.read();
      if (!end) return { messages: [], error: "cut off" };
      const { messages } = this.#parse(method, body, {});
      return end.status === 0 ? { messages } : { messages, error: end.message };
    };
    return { request: call.request, begun: call.begun, read };
  }

  #connect(): ClientHttp2Session {
    if (this.#session && !this.#session.destroyed && !this.#session.closed) return this.#session;
    const options = { createConnection: () => new WriteBehind(this.#dial()), maxSessionMemory: 4096 };
    this.#session = connectHttp2("http://agent", options).on("error", () => {});
    this.#sockets.unshift(this.#session);
    return this.#session;
  }

  #parse(method: DescMethod, body: Buffer, fields: Record<string, unknown>): Outcome {
    const decode = (bytes: Buffer): AnyMessage =>
      this.wire.json ? fromJsonString(method.output, String(bytes)) : fromBinary(method.output, bytes);
    if (!this.#isEnveloped(method))
      return fields[":status"] === 200
        ? { messages: [decode(body)] }
        : { messages: [], error: JSON.parse(String(body)).message };
    const messages = [];
    for (let at = 0; at + 5 <= body.length; at += 5 + body.readUInt32BE(at + 1)) {
      const bytes = body.subarray(at + 5, at + 5 + body.readUInt32BE(at + 1));
      if (bytes.length < body.readUInt32BE(at + 1)) break;
      if (body[at] === 0) messages.push(decode(bytes));
      else if (body[at] === 2) return { messages, error: JSON.parse(String(bytes)).error?.message };
      else for (const [, name, value] of String(bytes).matchAll(/^([\w-]+): ?(.*)/gm)) fields[name as string] = value;
    }
    if (fields["grpc-status"] === "0") return { messages };
    return { messages, error: decodeURIComponent(String(fields["grpc-message"] ?? "cut off")) };
  }
}

/** Reads a whole body. Resolves with undefined if the answer was cut off. */
function readAll(body: Readable | undefined): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    if (body?.readableEnded) return resolve(Buffer.alloc(0));
    if (!body || body.destroyed) return resolve(undefined);
    const chunks: Buffer[] = [];
    body.on("data", (chunk) => chunks.push(chunk));
    body.on("end", () => resolve(Buffer.concat(chunks))).on("close", () => resolve(undefined));
  });
}

/** Used in place of protobuf-es's `toJson`, which takes seconds for a large `bytes` field. */
function toJson(value: AnyMessage): unknown {
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (typeof value === "bigint") return String(value);
  if (typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map(toJson);
  const members = Object.entries<AnyMessage>(value).map(([name, each]) =>
    each?.case ? [each.case, each.value] : [name, each],
  );
  return Object.fromEntries(members.map(([name, each]) => [name, toJson(each)]));
}

export function folderBytes(folder: string): number {
  const size = (name: string): number => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
  return readdirSync(folder).reduce((sum, name) => sum + size(name), 0);
}
