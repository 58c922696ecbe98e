// Checks the basics of tunnels: Dial connects to a port or Unix socket in the guest and carries bytes both ways, and
// WaitForPort waits for a listener.
import { randomBytes } from "node:crypto";
import type { Case } from "../case.ts";
import { joinData } from "./support/files.ts";
import { socketPathOf } from "./support/paths.ts";
import { KiB, lineIn, MiB, meanwhile, range } from "./support/programs.ts";
import { startServer, unusedPort } from "./support/server.ts";
import { connected, dial, hasIpv6, startPerlServer, tunnelCase, tunnelsOf } from "./support/tunnels.ts";

/** Tells each peer the address that it was reached at. */
const TELL_ADDRESS = "print $peer $peer->sockhost";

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
    const address = { host: "127.0.1.1", port: await startPerlServer(t, "127.0.1.1", TELL_ADDRESS) };
    t.like("waiting for it", await tunnelsOf(t).waitForPort({ address }), { listening: true });
    t.bytes("its answer", await joinData(dial(t, { address, eof: true })), "127.0.1.1");
    for (const wrong of [
      { address, port: address.port },
      { address: { ...address, port: 0 } },
      { address: { ...address, port: address.port + 65_536 } },
      { address: { ...address, host: "" } },
      { address: { ...address, host: "[::1]" } },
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
    await connected(t, { port: await startServer(t, script) });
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
  tunnelCase("wait-for-port-in-vain", ["18.6"], async (t) => {
    const { waitForPort } = tunnelsOf(t);
    for (const where of [{ port: unusedPort() }, { socketPath: `${t.dir}/none` }]) {
      t.like("a wait of 0 ms", await t.within("its answer", waitForPort(where)), { listening: false });
      const began = performance.now();
      t.like("a wait of 300 ms", await waitForPort({ ...where, waitMs: 300 }), { listening: false });
      t.between("the ms that it took", performance.now() - began, 280, Infinity);
    }
    for (const wrong of [{}, { port: 65_536 }, { port: unusedPort(), socketPath: `${t.dir}/none` }])
      await t.rejects(`the request ${JSON.stringify(wrong)}`, waitForPort(wrong), "INVALID_ARGUMENT");
  }),
  tunnelCase("wait-for-port-leaves-nothing", ["18.6"], async (t) => {
    const port = await startServer(t, "wc -c | tr -d ' ' > heard");
    const waiting = tunnelsOf(t).waitForPort({ port, waitMs: 2 ** 32 - 1 });
    t.like("a wait past max_wait_ms", await t.within("its answer", waiting), { listening: true });
    t.equal("the count of bytes that the server got before the connection ended", await lineIn(t, "heard"), "0");
  }),
  tunnelCase("unix-socket", ["18.1", "18.3", "18.6"], async (t) => {
    const socketPath = socketPathOf(t, 107);
    const waiting = meanwhile(tunnelsOf(t).waitForPort({ socketPath, waitMs: t.patience(20_000) }));
    await startPerlServer(t, socketPath, 'print $peer uc join "", <$peer>');
    t.like("waiting for a socket that was not there yet", await waiting, { listening: true });
    t.bytes("its answer", await joinData(dial(t, { socketPath, data: Buffer.from("hello"), eof: true })), "HELLO");
    await t.run(": > file");
    const file = { socketPath: `${t.dir}/file` };
    await t.rejects("a file that is no socket", dial(t, file).next(), { code: "IO_FAILED", errno: "ECONNREFUSED" });
    t.like("waiting for that file", await tunnelsOf(t).waitForPort(file), { listening: false });
  }),
  tunnelCase("loopback", ["18.1", "18.6"], async (t) => {
    for (const host of (await hasIpv6(t)) ? ["127.0.0.1", "::1"] : ["127.0.0.1"]) {
      const port = await startPerlServer(t, host, TELL_ADDRESS);
      const names = t.info.protocolRevision < 2 ? [] : [host, "localhost", "0.0.0.0", "::"];
      for (const where of [{ port }, ...names.map((name) => ({ address: { host: name, port } }))]) {
        const what = `${JSON.stringify(where)}, with a server on ${host}`;
        t.like(`waiting for ${what}`, await tunnelsOf(t).waitForPort(where), { listening: true });
        t.bytes(`the answer from ${what}`, await joinData(dial(t, { ...where, eof: true })), host);
      }
    }
  }),
  tunnelCase("several-at-once", ["18.2"], async (t) => {
    const port = await startServer(t, "exec cat");
    const leaving = new AbortController();
    await connected(t, { port }, leaving.signal);
    const tunnels = await Promise.all(range(1, 3).map(() => connected(t, { port })));
    leaving.abort();
    const echo = async (tunnel: ReturnType<typeof dial>): Promise<void> => {
      const data = randomBytes(200 * KiB);
      for (let at = 0; at < data.length; at += 10 * KiB) tunnel.send({ data: data.subarray(at, at + 10 * KiB) });
      tunnel.send({ eof: true });
      t.bytes("what came back through one of them", await joinData(tunnel), data);
    };
    await Promise.all(tunnels.map(echo));
  }),
];
