// The gateway's API, at URLs relative to the page so that a proxy may serve it under any path.
import { EventSource } from "eventsource";

export type { ExecRecord } from "../src/execs/record.ts";
export type { GuestRecord } from "../src/routes/guests.ts";

const TOKEN_KEY = "guestwire-token";
const ANSWER_WAIT_MS = 40_000;

export class Unauthenticated extends Error {}

/** The token is kept for this tab alone. A cookie would also go to every other port of this host. */
export function rememberToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token);
}

export function token(): string {
  return sessionStorage.getItem(TOKEN_KEY) ?? "";
}

export async function call<Answer>(method: string, path: string, body?: object): Promise<Answer> {
  const response = await fetch(`v1/${path}`, {
    method,
    headers: { authorization: `Bearer ${token()}`, ...(body && { "content-type": "application/json" }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(ANSWER_WAIT_MS),
  });
  if (response.status === 401) throw new Unauthenticated();
  const answer = await response.json().catch(() => undefined);
  if (!response.ok) throw new Error(answer?.message ?? `The gateway answered ${response.status}.`);
  return answer;
}

/** Not the browser's own EventSource, which cannot send a token. */
export function openEvents(id: string): EventSource {
  return new EventSource(new URL(`v1/execs/${id}/events`, document.baseURI), {
    fetch: (url, init) => fetch(url, { ...init, headers: { ...init.headers, authorization: `Bearer ${token()}` } }),
  });
}

export function openSocket(id: string, after: number, readOnly: boolean): WebSocket {
  const url = new URL(`v1/execs/${id}/stream?after=${after}&readOnly=${readOnly}`, document.baseURI);
  const base64url = btoa(token()).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return new WebSocket(url.href.replace(/^http/, "ws"), ["guestwire", `bearer.${base64url}`]);
}
