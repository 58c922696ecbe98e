import { randomBytes } from "node:crypto";
import { PassThrough } from "node:stream";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { createClient } from "@connectrpc/connect";
import { type DialRequestSchema, TunnelService } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { joinData } from "./support/files.ts";
import { socketPathOf } from "./support/paths.ts";
import { KiB, lineIn, MiB } from "./support/programs.ts";
import { startServer, unusedPort } from "./support/server.ts";

type Request = MessageInitShape<typeof DialRequestSchema>;

/** Prints its port, and tells each peer the address that it was reached at. */
const ON_ANOTHER_ADDRESS = `use IO::Socket::INET; $| = 1; $SIG{PIPE} = "IGNORE";
  $server = IO::Socket::INET->new(LocalAddr => "127.0.1.1", Listen => 16) or exit 1;
  print $server->sockport, "\\n";
  while ($peer = $server->accept) { print $peer $peer->sockhost; close $peer }`;

const tunnelsOf = (t: Context) => createClient(TunnelService, t.own.transport);

/** Opens a call whose request side stays open. */
export function dial(t: Context, first: Request, signal?: AbortSignal) {
  if (t.wire.http !== "2" || t.wire.protocol === "grpc-web") t.unsupported("needs bidirectional calls");
  const requests = new PassThrough({ objectMode: true });
  requests.write(first);
  t.defer(() => requests.end());
  const responses = tunnelsOf(t).dial(requests, { signal })[Symbol.asyncIterator]();
  return {
    send: (request: Request) => requests.write(request),
    next: () => responses.next(),
    [Symbol.asyncIterator]: () => responses,
  };
}

function tunnelCase(name: string, rules: string[], run: Case["run"]): Case {
  return { name: `tunnel/${name}`, rules, needs: ["tunnel"], run };
}

export const tunnels: Case[] = [
  tunnelCase("refusals", ["18.1"], async (t) => {
    await t.rejects("a closed port", dial(t, { port: unusedPort() }).next(), {
      code: "IO_FAILED",
      errno: "ECONNREFUSED",
    });
    const path = `${t.dir}/none`;
    await t.rejects("a missing socket", dial(t, { socketPath: path }).next(), {
      code: "NOT_FOUND",
      errno: "ENOENT",
      path,
    });
    for (const wrong of [
      {},
      { port: 65536 },
      { port: unusedPort(), socketPath: path },
      { socketPath: socketPathOf(t, 108) },
    ])
      await t.rejects(`the request ${JSON.stringify(wrong)}`, dial(t, wrong).next(), "INVALID_ARGUMENT");
  }),
  tunnelCase("echo", ["18.1", "18.2", "18.3"], async (t) => {
    const tunnel = dial(t, { port: await startServer(t, "exec cat") });
    t.like("the first response", (await tunnel.next()).value, { data: "", eof: false });
    const data = randomBytes(2 * MiB);
    for (let at = 0; at < data.length; at += 100 * KiB) tunnel.send({ data: data.subarray(at, at + 100 * KiB) });
    tunnel.send({ eof: true });
    t.bytes("what came back", await joinData(tunnel), data);
  }),
  tunnelCase("address", ["18.1"], async (t) => {
    if (t.info.protocolRevision < 2) t.unsupported("address came with revision 2");
    if ((await t.run("command -v perl || :")) === "") t.unsupported("the guest has no perl, to be a server");
    await t.run('perl -e "$1" > port 2> /dev/null &', ON_ANOTHER_ADDRESS);
    const address = { host: "127.0.1.1", port: Number(await lineIn(t, "port")) };
    t.like("waiting for it", await tunnelsOf(t).waitForPort({ address }), { listening: true });
    t.bytes("its answer", await joinData(dial(t, { address, eof: true })), "127.0.1.1");
    for (const wrong of [
      { address, port: address.port },
      { address: { ...address, port: 0 } },
      { address: { ...address, host: "" } },
    ])
      await t.rejects(`the request ${JSON.stringify(wrong)}`, dial(t, wrong).next(), "INVALID_ARGUMENT");
  }),
  tunnelCase("half-close", ["18.3"], async (t) => {
    const port = await startServer(t, "wc -c | tr -d ' '");
    const responses = [];
    for await (const response of dial(t, { port, data: Buffer.from("hello"), eof: true })) responses.push(response);
    t.bytes("the answer that came after the input's end", Buffer.concat(responses.map(({ data }) => data)), "5\n");
    t.equal("the count of eofs", responses.filter(({ eof }) => eof).length, 1);
  }),
  tunnelCase("backpressure", ["18.4"], async (t) => {
    const script = "while head -c 1048576 /dev/zero; do echo >> sent; done";
    await dial(t, { port: await startServer(t, script) }).next();
    let last = -1;
    const stalled = async (): Promise<boolean> => {
      await t.sleep(t.patience(300));
      const before = last;
      last = Number(await t.run("cat sent 2> /dev/null | wc -l"));
      t.between("the MiB that the server could write", last, 0, 64);
      return last === before;
    };
    await t.until("the server blocking", stalled, 20_000);
  }),
  tunnelCase("broken-call", ["18.5"], async (t) => {
    const leaving = new AbortController();
    const tunnel = dial(
      t,
      { port: await startServer(t, "echo up > began; cat > /dev/null; echo over > ended") },
      leaving.signal,
    );
    await tunnel.next();
    await lineIn(t, "began");
    leaving.abort();
    await lineIn(t, "ended");
  }),
  tunnelCase("wait-for-port", ["18.6"], async (t) => {
    const port = unusedPort();
    t.like("with no server", await tunnelsOf(t).waitForPort({ port, waitMs: 50 }), { listening: false });
    const waiting = tunnelsOf(t).waitForPort({ port, waitMs: t.patience(20_000) });
    waiting.catch(() => {});
    await startServer(t, ":", port);
    t.like("once there is one", await waiting, { listening: true });
  }),
];
