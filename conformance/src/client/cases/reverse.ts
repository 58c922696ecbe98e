// Checks a client's reverse tunnels. The runner plays both ends: it runs the server on the host, and its own Dial to
// the listener stands in for a program in the guest.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import { InfoResponseSchema } from "@guestwire/protocol";
import { casesIn } from "../../case.ts";
import { joinData } from "../../cases/support/files.ts";
import { KiB, MiB, range } from "../../cases/support/programs.ts";
import { dial } from "../../cases/support/tunnels.ts";
import type { ClientCase, ClientContext } from "../context.ts";
import type { Driver } from "../driver.ts";
import { forwardEdited } from "../forging.ts";

const RESET = { code: "IO_FAILED", errno: "ECONNRESET" } as const;

const echo = (socket: Socket): void => void socket.pipe(socket);

/** Starts a server on the runner's loopback, or at `path`, and returns its `hostPort`. */
async function serve(t: ClientContext, handle: (socket: Socket) => void, path?: string): Promise<number | string> {
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    t.defer(() => socket.destroy());
    handle(socket.on("error", () => {}));
  });
  await once(server.listen(path ? { path } : { port: 0, host: "127.0.0.1" }), "listening");
  t.defer(() => void server.close());
  return path ?? (server.address() as AddressInfo).port;
}

const hostSocketPath = async (t: ClientContext): Promise<string> => `${await t.hostFile("")}.s`;

/** Opens a reverse tunnel as the handle "reverse", and returns the fields with which a Dial reaches it. */
async function reverse(t: ClientContext, client: Driver, options: object) {
  await client.open("reverse", "vm.reverse", [], { guestPort: 0, ...options });
  // Close the listener, because after the driver is killed it would stay until the backend times it out.
  t.defer(() => client.invoke("reverse.close").catch(() => {}));
  const guestPort = await client.invoke<number | string>("reverse.guestPort");
  return typeof guestPort === "number" ? { port: guestPort } : { socketPath: guestPort };
}

async function ask(t: ClientContext, at: object, question: string): Promise<string> {
  return String(await joinData(dial(t, { ...at, data: Buffer.from(question), eof: true })));
}

const reverseCase = casesIn<ClientContext>("client/reverse", ["tunnel.reverse"]);

export const reverseCases: ClientCase[] = [
  reverseCase("both-ways", ["23.1", "23.3", "23.4"], async (t) => {
    const hostPort = await serve(t, (socket) => {
      socket.write("hello ");
      socket.pipe(socket, { end: false });
      socket.once("end", () => socket.end(" over"));
    });
    const at = await reverse(t, await t.client(), { hostPort });
    const program = dial(t, at);
    await program.next();
    t.bytes("the words of a server that speaks first", (await program.next()).value.data, "hello ");
    const data = randomBytes(2 * MiB);
    for (let from = 0; from < data.length; from += 128 * KiB)
      program.send({ data: data.subarray(from, from + 128 * KiB) });
    program.send({ eof: true });
    t.bytes("what came back", await joinData(program), Buffer.concat([data, Buffer.from(" over")]));

    const names = range(1, Math.min(50, Math.floor(t.limits.maxTunnels / 8))).map(String);
    const answers = await Promise.all(names.map((name) => ask(t, at, name)));
    t.equal(
      "the answers to a burst",
      answers,
      names.map((name) => `hello ${name} over`),
    );
  }),
  reverseCase("sockets", ["23.2", "23.3", "23.6"], async (t) => {
    let heard: Promise<Buffer> | undefined;
    const endFirst = (socket: Socket): void => {
      heard = buffer(socket.end("all said"));
    };
    const client = await t.client();
    const hostPort = await serve(t, endFirst, await hostSocketPath(t));
    const at = await reverse(t, client, { guestPort: `${t.dir}/s`, hostPort });
    t.equal("where it listens", at, { socketPath: `${t.dir}/s` });
    const program = dial(t, at);
    while (!(await program.next()).value.eof);
    program.send({ data: Buffer.from("after the server's end"), eof: true });
    t.bytes("what the server heard", (await heard) ?? Buffer.of(), "after the server's end");
    await client.invoke("reverse.close");
    t.equal("what is left after close", await t.run("ls"), "");
  }),
  reverseCase("a-failure-is-a-reset", ["23.3"], async (t) => {
    const client = await t.client();
    const missing = await hostSocketPath(t);
    const refusing = await reverse(t, client, { hostPort: missing });
    await t.rejects("a connection that the host cannot make", joinData(dial(t, refusing)), RESET);
    await serve(t, echo, missing);
    t.equal("the next one", await ask(t, refusing, "ping"), "ping");
    const taken = client.open("other", "vm.reverse", [], { guestPort: refusing.port, hostPort: missing });
    await t.rejects("a port in use", taken, { code: "IO_FAILED", errno: "EADDRINUSE" });
    await client.invoke("reverse.close");

    const hostPort = await serve(t, (socket) => socket.once("data", () => socket.resetAndDestroy()));
    await t.rejects("a server's reset", ask(t, await reverse(t, client, { hostPort }), "ping"), RESET);
  }),
  reverseCase("through-cuts", ["23.5"], async (t) => {
    const relay = await t.relay();
    const client = await t.client({ target: relay.target, reconnectMs: 500 });
    const endings: string[] = [];
    const hostPort = await serve(t, (socket) => {
      socket.once("end", () => endings.push("end")).once("error", () => endings.push("reset"));
      echo(socket);
    });
    const at = await reverse(t, client, { hostPort });
    const open = dial(t, { ...at, data: Buffer.from("ping") });
    while ((await open.next()).value.data.length === 0);
    relay.refusing = true;
    relay.cut();
    await t.rejects("a connection that was open", joinData(open), RESET);
    t.equal("its ending on the host", await t.until("that ending", () => endings[0]), "reset");
    const waiting = ask(t, at, "meanwhile");
    waiting.catch(() => {});
    // Wait longer than `reconnectMs`: a client must keep trying to restore a listener until the caller closes it.
    await t.sleep(1000);
    relay.refusing = false;
    t.equal("a connection that was made meanwhile", await t.within("its answer", waiting), "meanwhile");
  }),
  reverseCase("a-lost-answer", ["23.5", "23.6"], async (t) => {
    const proxy = await t.proxy();
    const lost = new Set<string>();
    proxy.onCall = async (call) => {
      if (!["Listen", "CloseListener"].includes(call.method) || lost.has(call.method)) return call.forward();
      lost.add(call.method);
      await call.forwardAndDropReply();
      call.reset();
    };
    const client = await t.client({ target: proxy.target });
    const at = await reverse(t, client, { guestPort: `${t.dir}/s`, hostPort: await serve(t, echo) });
    t.equal("an answer", await ask(t, at, "ping"), "ping");
    await client.invoke("reverse.close");
    t.equal("what is left after close", await t.run("ls"), "");
  }),
  reverseCase("ends-with-its-client", ["23.6"], async (t) => {
    const hostPort = await serve(t, echo);
    for (const op of ["close", "dispose"] as const) {
      const client = await t.client();
      await client.open("reverse", "vm.reverse", [], { guestPort: `${t.dir}/s`, hostPort });
      await client.call(op, {});
      t.equal(`what is left after ${op}`, await t.run("ls"), "");
    }
  }),
  reverseCase("an-older-backend", ["23.1"], async (t) => {
    const proxy = await t.proxy();
    proxy.onCall = (call) => {
      if (call.method === "Listen") return call.refuse("unimplemented", {});
      if (call.method !== "Info") return call.forward();
      return forwardEdited(call, InfoResponseSchema, (info) => {
        info.capabilities = info.capabilities.filter((name) => name !== "tunnel.reverse");
      });
    };
    const client = await t.client({ target: proxy.target });
    const opening = client.open("reverse", "vm.reverse", [], { guestPort: 0, hostPort: await serve(t, echo) });
    await t.rejects("reverse", opening, { code: "UNSUPPORTED", capability: "tunnel.reverse" });
  }),
];
