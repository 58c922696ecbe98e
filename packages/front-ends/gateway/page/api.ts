// The gateway's API, at URLs relative to the page so that a proxy may serve it under any path.

export type { ExecRecord } from "../src/execs/record.ts";
export type { Line, LinePage } from "../src/logs/lines.ts";
export type { GuestCounts } from "../src/routes/execs.ts";
export type { GuestRecord } from "../src/routes/guests.ts";

const TOKEN_KEY = "guestwire-token";
const ANSWER_WAIT_MS = 40_000;

/**
 * The gateway itself answered with an error. After any other failure, it is unknown whether the request took effect.
 */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export function isRefusal(error: unknown, status: number): boolean {
  return error instanceof Refusal && error.status === status;
}

/** The token is stored for this tab only. A cookie would also be sent to every other port of this host. */
export function rememberToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token);
}

export function token(): string {
  return sessionStorage.getItem(TOKEN_KEY) ?? "";
}

type Query = Record<string, string | number | boolean | undefined>;

interface Options {
  query?: Query;
  body?: object;
  headers?: Record<string, string>;
  /** Replaces the default timeout. */
  signal?: AbortSignal;
}

export async function call<Answer>(method: string, path: string, options: Options = {}): Promise<Answer> {
  const { query, body, headers, signal = AbortSignal.timeout(ANSWER_WAIT_MS) } = options;
  const response = await fetch(urlOf(path, query), {
    method,
    headers: { authorization: `Bearer ${token()}`, ...(body && { "content-type": "application/json" }), ...headers },
    body: body && JSON.stringify(body),
    signal,
  }).catch(unanswered);
  if (response.ok) return response.status === 204 ? (undefined as Answer) : response.json().catch(unanswered);
  const answer = await response.json().catch(() => undefined);
  // An error response without a `code` came from a proxy, and not from the gateway.
  throw answer?.code
    ? new Refusal(answer.message, response.status)
    : new Error(`The gateway answered ${response.status}.`);
}

export function openSocket(id: string, query: Query): WebSocket {
  const base64url = btoa(token()).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const url = urlOf(`execs/${id}/stream`, query).href.replace(/^http/, "ws");
  return new WebSocket(url, ["guestwire", `bearer.${base64url}`]);
}

/** `crypto.randomUUID` is not used because it is missing on a page that is served without TLS. */
export function randomKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

function urlOf(path: string, query: Query = {}): URL {
  const url = new URL(`v1/${path}`, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined && value !== "") url.searchParams.set(name, String(value));
  }
  return url;
}

function unanswered(cause: unknown): never {
  throw new Error("The gateway does not answer.", { cause });
}
