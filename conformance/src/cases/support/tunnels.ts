import { PassThrough } from "node:stream";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Client, createClient } from "@connectrpc/connect";
import { type DialRequestSchema, TunnelService } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { casesIn } from "../../case.ts";
import { lineIn, needProgram } from "./programs.ts";

export type DialMessage = MessageInitShape<typeof DialRequestSchema>;

export const tunnelCase = casesIn("tunnel", ["tunnel"]);

export function tunnelsOf(t: Context, { transport } = t.own): Client<typeof TunnelService> {
  return createClient(TunnelService, transport);
}

export function needBidirectionalCalls(t: Context): void {
  if (t.wire.http !== "2" || t.wire.protocol === "grpc-web") t.unsupported("needs bidirectional calls");
}

/** Opens a call whose request side stays open. */
export function dial(t: Context, first: DialMessage, signal?: AbortSignal, connection = t.own) {
  needBidirectionalCalls(t);
  const requests = new PassThrough({ objectMode: true });
  requests.write(first);
  t.defer(() => requests.end());
  const responses = tunnelsOf(t, connection).dial(requests, { signal })[Symbol.asyncIterator]();
  return {
    send: (request: DialMessage) => requests.write(request),
    closeRequests: () => requests.end(),
    next: () => responses.next(),
    [Symbol.asyncIterator]: () => responses,
  };
}

/** Resolves once the connection is made, which the kernel does before anybody accepts it. */
export async function connected(...args: Parameters<typeof dial>): Promise<ReturnType<typeof dial>> {
  const tunnel = dial(...args);
  await tunnel.next();
  return tunnel;
}

/** Reads one direction to its `eof`, while the call goes on. */
export async function untilEof(t: Context, tunnel: ReturnType<typeof dial>): Promise<Buffer> {
  const parts: Uint8Array[] = [];
  for (;;) {
    const { done, value } = await t.within("the next response, up to one with eof", tunnel.next());
    if (done) t.fail("the responses", "one with eof", "the call's end without one");
    parts.push(value.data);
    if (value.eof) return Buffer.concat(parts);
  }
}

export async function hasIpv6(t: Context): Promise<boolean> {
  return /^0{31}1 /m.test(await t.run("cat /proc/net/if_inet6 2> /dev/null; :"));
}

const PERL_SERVER = `use IO::Socket; use IO::Socket::IP; $| = 1; $SIG{PIPE} = "IGNORE"; ($where, $code) = @ARGV;
  sub note { open my $file, ">>", "noted"; print $file @_, "\\n" }
  $server = $where =~ m{^/} ? IO::Socket::UNIX->new(Local => $where, Listen => 16)
    : IO::Socket::IP->new(LocalHost => $where, Listen => 16);
  $server or exit 1;
  print $where =~ m{^/} ? 0 : $server->sockport, "\\n";
  while ($peer = $server->accept) { eval $code; close $peer }`;

/**
 * Starts a Perl server, for socket operations that a shell cannot do. It listens on the IP address or path `where`, and
 * the function returns its port. The server runs `code` for one connection, `$peer`, at a time. In `code`, `note`
 * appends a line to the file "noted".
 */
export async function startPerlServer(t: Context, where: string, code: string): Promise<number> {
  await needProgram(t, "perl");
  await t.run(': > port; perl -e "$1" "$2" "$3" > port 2> /dev/null &', PERL_SERVER, where, code);
  return Number(await lineIn(t, "port"));
}
