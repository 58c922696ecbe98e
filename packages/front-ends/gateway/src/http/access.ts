// Access control: the bearer token, and the Host and Origin checks that keep other sites' pages from calling the
// gateway.
import { createHash, timingSafeEqual } from "node:crypto";
import { isIP } from "node:net";
import { VMError } from "@guestwire/client";
import type { GatewayOptions } from "../options.ts";
import type { Incoming, Outgoing } from "./server.ts";

/** Finds the token in a WebSocket's subprotocols. A browser cannot set an Authorization header on a WebSocket. */
const TOKEN_PROTOCOL = /(?:^|,)\s*bearer\.([\w-]+)\s*(?:,|$)/;

export class Access {
  readonly #tokenDigest: Buffer;
  readonly #hosts: Set<string | undefined>;
  readonly #origins: Set<string>;

  constructor(token: string, { listen, allowHosts, allowOrigins }: GatewayOptions) {
    this.#tokenDigest = digest(token);
    this.#hosts = new Set(["localhost", listen, ...allowHosts].map(hostnameOf).filter(Boolean));
    this.#origins = new Set(allowOrigins.map(checkOrigin));
  }

  /** Refuses a request whose Host is not one of the gateway's names, or whose Origin is not allowed. */
  checkHostAndOrigin({ headers }: Incoming): void {
    const host = String(headers[":authority"] ?? headers.host ?? "");
    const hostname = hostnameOf(host) ?? "";
    // DNS rebinding needs a name that the attacker controls, so an IP address is always accepted.
    if (!this.#hosts.has(hostname) && !isIP(hostname.replace(/^\[|\]$/g, ""))) {
      const message = `the gateway does not answer to the name ${JSON.stringify(host)}: add it with --allow-host`;
      throw new VMError("PERMISSION_DENIED", message, { field: "Host" });
    }
    const { origin } = headers;
    if (origin === undefined || this.#origins.has(origin) || origin.replace(/^https?:\/\//, "") === host) return;
    const message = `pages from ${JSON.stringify(origin)} may not call the gateway: add it with --allow-origin`;
    throw new VMError("PERMISSION_DENIED", message, { field: "Origin" });
  }

  checkToken({ headers }: Incoming): void {
    const offered = TOKEN_PROTOCOL.exec(headers["sec-websocket-protocol"] ?? "")?.[1];
    const token = /^Bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1] ?? Buffer.from(offered ?? "", "base64url");
    if (timingSafeEqual(digest(token), this.#tokenDigest)) return;
    throw new VMError("UNAUTHENTICATED", "the gateway's token is missing or wrong: send `Authorization: Bearer TOKEN`");
  }

  /**
   * Sets the CORS headers for an allowed origin. Returns true if the request was a preflight, which is then answered.
   */
  handleCors({ method, headers }: Incoming, response: Outgoing): boolean {
    response.setHeader("vary", "origin");
    if (headers.origin === undefined || !this.#origins.has(headers.origin)) return false;
    response.setHeader("access-control-allow-origin", headers.origin);
    response.setHeader("access-control-expose-headers", "*");
    if (method !== "OPTIONS") return false;
    response.setHeader("access-control-allow-methods", "GET, POST, DELETE");
    response.setHeader("access-control-allow-headers", headers["access-control-request-headers"] ?? "");
    response.setHeader("access-control-max-age", "7200");
    response.statusCode = 204;
    response.end();
    return true;
  }
}

function digest(token: string | Buffer): Buffer {
  return createHash("sha256").update(token).digest();
}

function hostnameOf(host: string): string | undefined {
  return URL.canParse(`http://${host}`) ? new URL(`http://${host}`).hostname : undefined;
}

function checkOrigin(text: string): string {
  const origin = /^https?:\/\/[^/*]+\/?$/.test(text) && URL.canParse(text) && new URL(text).origin;
  if (!origin) throw new Error(`bad origin ${JSON.stringify(text)}: give one such as https://app.example.com`);
  return origin;
}
