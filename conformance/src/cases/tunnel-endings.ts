// Checks each direction of a tunnel: backpressure, half-closing, and that a broken connection is never reported as a
// clean end.
import { randomBytes } from "node:crypto";
import { MAX_TUNNEL_DATA_BYTES } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { joinData } from "./support/files.ts";
import { GATE, KiB, lineIn, MiB, meanwhile, openGate } from "./support/programs.ts";
import { startServer } from "./support/server.ts";
import {
  connected,
  type DialMessage,
  dial,
  needBidirectionalCalls,
  startPerlServer,
  tunnelCase,
  tunnelsOf,
  untilEof,
} from "./support/tunnels.ts";

/** More than the buffers of a connection and a socket hold. */
const TOO_MUCH_BYTES = 64 * MiB;

export const tunnelEndings: Case[] = [
  tunnelCase("server-ends-first", ["18.3"], async (t) => {
    const script = 'print $peer "bye"; shutdown $peer, 1; note(join "", <$peer>)';
    const tunnel = dial(t, { port: await startPerlServer(t, "127.0.0.1", script) });
    t.bytes("what the server sent", await untilEof(t, tunnel), "bye");
    await t.sleep(t.patience(50));
    tunnel.send({ data: Buffer.from("still heard"), eof: true });
    t.bytes("what came after the server's eof", await t.within("the call's end", joinData(tunnel)), "");
    t.equal("what the server got after its own eof", await lineIn(t, "noted"), "still heard");
  }),
  tunnelCase("closed-request-side", ["18.3"], async (t) => {
    const tunnel = await connected(t, { port: await startServer(t, `${GATE}; echo late`), eof: true });
    tunnel.closeRequests();
    await t.sleep(t.patience(50));
    await openGate(t);
    t.bytes("an answer that came after the requests had ended", await joinData(tunnel), "late\n");
  }),
  tunnelCase("messages", ["18.2", "18.3"], async (t) => {
    const port = await startServer(t, "exec cat");
    const data = randomBytes(MAX_TUNNEL_DATA_BYTES);
    // An empty message is no end, and a message with eof may have data.
    const tunnel = dial(t, { port, data: Buffer.from("first") });
    for (const message of [{}, { data }, {}, { data: Buffer.from("last"), eof: true }]) tunnel.send(message);
    const parts: Uint8Array[] = [];
    for await (const response of tunnel) {
      t.between("the size of a response's data", response.data.length, 0, MAX_TUNNEL_DATA_BYTES);
      parts.push(response.data);
    }
    t.bytes("what came back", Buffer.concat(parts), Buffer.concat([Buffer.from("first"), data, Buffer.from("last")]));
  }),
  tunnelCase("data-after-eof", ["18.3"], async (t) => {
    const tunnel = await connected(t, { port: await startServer(t, GATE), eof: true });
    tunnel.send({ data: Buffer.from("more") });
    await t.rejects("the call", t.within("the call's end", joinData(tunnel)), "PROTOCOL_ERROR");
  }),
  tunnelCase("slow-server", ["18.4", "18.2"], async (t) => {
    needBidirectionalCalls(t);
    const port = await startServer(t, `${GATE}; wc -c | tr -d ' '`);
    const data = Buffer.alloc(256 * KiB);
    let [sent, enough] = [0, false];
    async function* requests(): AsyncIterable<DialMessage> {
      yield { port };
      for (; !enough && sent < TOO_MUCH_BYTES; sent += data.length) yield { data };
      yield { eof: true };
    }
    const answer = meanwhile(joinData(tunnelsOf(t).dial(requests())));
    // Wait until the sending stops. A command runs during each pause, so that a backend that is merely busy does not
    // pass.
    for (let before = -1; sent === 0 || before < sent; await t.sleep(t.patience(200))) {
      before = sent;
      await t.run(":");
    }
    t.between("the bytes that were taken for a server that does not read", sent, 0, TOO_MUCH_BYTES - 1);
    enough = true;
    await openGate(t);
    t.bytes("the count of bytes that the server got in the end", await answer, `${sent}\n`);
  }),
  tunnelCase("reset-by-the-server", ["18.3", "18.5"], async (t) => {
    const script = 'sysread $peer, $byte, 1; setsockopt $peer, SOL_SOCKET, SO_LINGER, pack("ii", 1, 0)';
    const tunnel = await connected(t, { port: await startPerlServer(t, "127.0.0.1", script) });
    tunnel.send({ data: Buffer.from("x") });
    await t.rejects("the call", t.within("the call's end", joinData(tunnel)), { code: "IO_FAILED" });
  }),
  tunnelCase("broken-call-is-no-eof", ["18.5"], async (t) => {
    const script = 'print $peer "up"; note(defined(sysread $peer, $byte, 1) ? "a clean end" : "a reset")';
    const leaving = new AbortController();
    const tunnel = await connected(t, { port: await startPerlServer(t, "127.0.0.1", script) }, leaving.signal);
    await tunnel.next();
    leaving.abort();
    t.equal("what the server saw", await lineIn(t, "noted"), "a reset");
  }),
  tunnelCase(
    "lost-connection",
    ["18.5"],
    async (t) => {
      // The server does not read and the caller has sent eof, so only a failed write can tell either side of the loss.
      const port = await startServer(t, "(while echo tick; do sleep 0.05; done); echo over > ended");
      const connection = t.connect();
      await (await connected(t, { port, eof: true }, undefined, connection)).next();
      connection.close();
      await lineIn(t, "ended");
    },
    ["resume"],
  ),
];
