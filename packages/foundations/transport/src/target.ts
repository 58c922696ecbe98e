import { DEFAULT_VSOCK_PORT } from "@guestwire/protocol";

export type Target =
  | { kind: "vsock"; cid: number; port: number }
  | { kind: "hvsock"; path: string; port: number }
  | { kind: "unix"; path: string }
  /** `host` has no brackets. `prefix` is empty, or a path with no slash at its end. */
  | { kind: "http"; tls: boolean; host: string; port: number; origin: string; prefix: string }
  | { kind: "command"; command: string }
  | { kind: "local" };

export class TargetError extends Error {
  override name = "TargetError";
}

const FORMS =
  "vsock:CID[:PORT], hvsock:/path[:PORT], unix:/path, http://HOST:PORT, https://HOST, command:SHELL or local:";
// The largest CID or port. The next value is the kernel's wildcard for both.
const MAX_VSOCK_NUMBER = 0xffff_fffe;

/** Throws a TargetError that names the fault. There is no default: a forgotten target must not mean this machine. */
export function parseTarget(text: string): Target {
  if (typeof text !== "string" || text === "") throw new TargetError(`no target was given: use ${FORMS}`);
  const refuse = (problem: string): never => {
    throw new TargetError(`bad target ${JSON.stringify(text)}: ${problem}`);
  };
  const number = (what: string, digits: string): number =>
    /^\d+$/.test(digits) && Number(digits) >= 1 && Number(digits) <= MAX_VSOCK_NUMBER
      ? Number(digits)
      : refuse(`the ${what} must be a number from 1 to ${MAX_VSOCK_NUMBER}`);
  const port = (digits?: string): number => (digits === undefined ? DEFAULT_VSOCK_PORT : number("port", digits));
  if (text.includes("\0")) refuse("it holds a NUL");

  const [, scheme, rest = ""] = /^([a-z]+):(.*)$/s.exec(text) ?? [];
  switch (scheme) {
    case "vsock": {
      const [, cid = "", digits] = /^([^:]*)(?::(.*))?$/s.exec(rest) ?? [];
      return { kind: "vsock", cid: number("CID", cid), port: port(digits) };
    }
    case "hvsock": {
      const [, path, digits] = /^(.*?)(?::(\d+))?$/s.exec(rest) ?? [];
      return { kind: "hvsock", path: path || refuse("give the VMM's socket, as hvsock:/path"), port: port(digits) };
    }
    case "unix":
      return { kind: "unix", path: rest || refuse("give the socket, as unix:/path") };
    case "http":
    case "https":
      return parseUrl(text, refuse);
    case "command":
      return { kind: "command", command: rest.trim() ? rest : refuse("give a command that runs the agent on stdio") };
    case "local":
      return rest ? refuse("nothing may follow local:") : { kind: "local" };
    case "tcp":
      return refuse(`an agent that listens on ${text} is reached as http://${rest}`);
    default:
      return refuse(`use ${FORMS}`);
  }
}

function parseUrl(text: string, refuse: (problem: string) => never): Target {
  // This message leaves the target out, since it holds a secret.
  if (/^[^/]*\/\/[^/]*@/.test(text)) throw new TargetError("bad target: a URL cannot hold a password: use a token");
  if (!/^https?:\/\//.test(text) || !URL.canParse(text)) refuse("it is not a URL such as http://HOST:PORT");
  const url = new URL(text);
  if (url.search || url.hash) refuse("the URL may have a path, but no query or fragment");
  const tls = url.protocol === "https:";
  return {
    kind: "http",
    tls,
    host: url.hostname.replace(/^\[|\]$/g, ""),
    port: Number(url.port || (tls ? 443 : 80)),
    origin: url.origin,
    prefix: url.pathname.replace(/\/+$/, ""),
  };
}
