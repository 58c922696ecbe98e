import { DEFAULT_VSOCK_PORT } from "@guestwire/protocol";

export type ListenAddress =
  | { kind: "vsock"; port: number }
  | { kind: "unix"; path: string }
  | { kind: "tcp"; host: string; port: number }
  | { kind: "stdio" };

/** The size of sun_path without its NUL. Node would silently truncate a longer path, and use a different socket. */
export const MAX_SOCKET_PATH_BYTES = 107;

export function parseListenAddress(text: string): ListenAddress {
  const refuse = (problem: string): never => {
    throw new Error(`bad address ${JSON.stringify(text)}: ${problem}`);
  };
  const port = (digits: string, min: number, max: number): number =>
    /^\d+$/.test(digits) && Number(digits) >= min && Number(digits) <= max
      ? Number(digits)
      : refuse(`the port must be a number from ${min} to ${max}`);
  const [, scheme, rest = ""] = /^([a-z]+):([^\0]*)$/.exec(text) ?? [];
  switch (scheme) {
    case "vsock":
      return { kind: "vsock", port: rest === "" ? DEFAULT_VSOCK_PORT : port(rest, 1, 0xffff_fffe) };
    case "unix":
      if (Buffer.byteLength(rest) > MAX_SOCKET_PATH_BYTES)
        refuse(`a socket's path has ${MAX_SOCKET_PATH_BYTES} bytes at most`);
      return { kind: "unix", path: rest || refuse("give the socket, as unix:/path") };
    case "tcp": {
      const [, bracketed, plain, digits = ""] = /^(?:\[([^\s[\]]+)\]|([^\s[\]:]+)):([^:]*)$/.exec(rest) ?? [];
      return {
        kind: "tcp",
        host: bracketed ?? plain ?? refuse("give a host and a port, as tcp:127.0.0.1:4747"),
        port: port(digits, 0, 65_535),
      };
    }
    case "stdio":
      return rest ? refuse("nothing may follow stdio:") : { kind: "stdio" };
    default:
      return refuse("use vsock:[PORT], unix:/path, tcp:HOST:PORT or stdio:");
  }
}
