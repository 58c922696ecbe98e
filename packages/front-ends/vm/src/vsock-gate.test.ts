import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { connect, createServer, type Server, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { builtFile } from "@guestwire/linux";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Supervised, startSupervised } from "./supervised.ts";
import { untilListening } from "./vsock-daemon.ts";

let scratch: string;
let daemon: Server;
let gate: Supervised;
beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), "guestwire-test-"));
  daemon = createServer().listen(join(scratch, "daemon"));
  gate = startSupervised([
    process.execPath,
    builtFile("vsock-gate.js"),
    join(scratch, "gate"),
    join(scratch, "daemon"),
  ]);
  await untilListening(join(scratch, "gate"), AbortSignal.timeout(60_000));
});
afterAll(async () => {
  await gate.stop();
  daemon.close();
  await rm(scratch, { recursive: true });
});

const dial = () => connect(join(scratch, "gate"));

/**
 * Sends a CONNECT line through the gate, followed by `early`. It checks that the daemon receives only the CONNECT line.
 */
async function request(port: number, early = "") {
  const caller = dial();
  caller.write(`CONNECT ${port}\n${early}`);
  const [inside]: Socket[] = await once(daemon, "connection");
  await once(inside, "readable");
  expect(`${inside.read()}`).toBe(`CONNECT ${port}\n`);
  return { caller, inside };
}

test("the gate disconnects from the daemon only after the daemon has answered", async () => {
  const { caller, inside } = await request(1);
  await once(caller.destroy(), "close");
  // Once a later request has passed through the gate, the gate has also had time to react to this one.
  (await request(2)).inside.destroy();
  await new Promise<void>((resolve, reject) => inside.write("OK 1\n", (error) => (error ? reject(error) : resolve())));
  expect(await text(inside)).toBe("");
});

test("the daemon never hears of a caller who makes no request", async () => {
  for (const said of ["", "CONN", "GET / HTTP/1.1\r\n", "x".repeat(100)]) expect(await text(dial().end(said))).toBe("");
  (await request(3)).inside.destroy();
});

test("every byte passes, to the last, in either direction", async () => {
  const bytes = randomBytes(4 << 20);
  const down = await request(4);
  down.inside.write("OK 1\n");
  down.inside.end(bytes);
  expect((await buffer(down.caller)).equals(Buffer.concat([Buffer.from("OK 1\n"), bytes]))).toBe(true);

  const up = await request(5, "early");
  up.inside.write("OK 2\n");
  up.caller.resume().end(bytes);
  expect((await buffer(up.inside)).equals(Buffer.concat([Buffer.from("early"), bytes]))).toBe(true);
});

test("a port with no listener closes the caller's connection", async () => {
  const { caller, inside } = await request(6);
  inside.destroy();
  expect(await text(caller)).toBe("");
});
