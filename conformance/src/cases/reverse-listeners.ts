// Checks the listeners of reverse tunnels: which connections belong to which listener, and how long a listener and its
// address last.
import { randomUUID } from "node:crypto";
import type { Case } from "../case.ts";
import { joinData } from "./support/files.ts";
import {
  closeListener,
  IN_USE,
  kindOf,
  listen,
  onPort,
  onSocket,
  REFUSED,
  RESET,
  reverseCase,
} from "./support/listeners.ts";
import { socketPathOf } from "./support/paths.ts";
import { needProgram, range, SLEEP } from "./support/programs.ts";
import { spawnOwned } from "./support/records.ts";
import { connected, dial, hasIpv6, startPerlServer, untilEof } from "./support/tunnels.ts";

/** Makes as many connections to a port as its second argument says, and sends each one its number. */
const CONNECT_MANY = `use IO::Socket::INET;
  for $number (1 .. $ARGV[1]) { $peer = IO::Socket::INET->new("127.0.0.1:$ARGV[0]") or exit 1; print $peer $number }`;

const saying = (text: string) => ({ data: Buffer.from(text), eof: true });

export const reverseListeners: Case[] = [
  reverseCase("over-ipv6", ["23.1"], async (t) => {
    const host = (await hasIpv6(t)) ? "::1" : "127.0.0.1";
    const { port, announced } = await listen(t, onPort(0));
    await connected(t, { address: { host, port }, ...saying("hello") });
    const accept = await t.within(`the announcement of a connection to ${host}`, announced());
    t.bytes("what it sent", await joinData(dial(t, { accept, eof: true })), "hello");
  }),
  reverseCase("half-of-a-port-in-use", ["23.1"], async (t) => {
    const port = await startPerlServer(t, (await hasIpv6(t)) ? "::1" : "127.0.0.1", 'print $peer "the server"');
    await t.rejects("a port that a server has on one address only", listen(t, onPort(port)), IN_USE);
    // If the failed Listen had left a socket bound to 127.0.0.1, that socket would get this connection.
    t.bytes("who answers there", await t.within("an answer", joinData(dial(t, { port, eof: true }))), "the server");
  }),
  reverseCase("each-its-own", ["23.3", "23.6"], async (t) => {
    const [first, second] = [await listen(t, onPort(0)), await listen(t, onPort(0))];
    const accepts = new Map<string, string>();
    for (const [name, listener] of Object.entries({ a: second, b: first, c: second })) {
      await connected(t, { port: listener.port, ...saying(name) });
      accepts.set(name, await t.within(`the announcement of connection ${name}`, listener.announced()));
    }
    await closeListener(t, randomUUID());
    await closeListener(t, first.id);
    const take = (name: string) => joinData(dial(t, { accept: accepts.get(name), eof: true }));
    await t.rejects("a connection of the listener that was closed", take("b"), "NOT_FOUND");
    for (const name of ["c", "a"]) t.bytes("a connection of the other, taken out of turn", await take(name), name);
  }),
  reverseCase("taken-by-one", ["23.3"], async (t) => {
    const { port, announced } = await listen(t, onPort(0));
    await connected(t, { port });
    const accept = await announced();
    const outcomes = await Promise.allSettled(range(1, 3).map(() => connected(t, { accept })));
    t.equal("how many of three calls took it", outcomes.filter(({ status }) => status === "fulfilled").length, 1);
  }),
  reverseCase("either-side-ends-first", ["23.3", "18.3"], async (t) => {
    for (const where of [onPort(0), onSocket(socketPathOf(t, 107))]) {
      const { port, socketPath, announced } = await listen(t, where);
      for (const programFirst of [true, false]) {
        const program = await connected(t, { port, socketPath });
        const host = await connected(t, { accept: await announced() });
        const [first, second] = programFirst ? [program, host] : [host, program];
        first.send(saying("question"));
        t.bytes("what came before the first eof", await untilEof(t, second), "question");
        second.send(saying("answer"));
        t.bytes("what came back after it", await joinData(first), "answer");
        await t.within("the end of the other call", joinData(second));
      }
    }
  }),
  reverseCase("keeps-what-is-there", ["23.2"], async (t) => {
    await t.run('mkdir folder; mkfifo fifo; : > empty; ln -s "$1" dangling', `${t.dir}/nowhere`);
    for (const name of ["folder", "fifo", "empty", "dangling"])
      await t.rejects(`the path of ${name}`, listen(t, onSocket(`${t.dir}/${name}`)), IN_USE);
    const look = "[ -d folder ] && [ -p fifo ] && [ -f empty ] && [ -L dangling ] && [ ! -e nowhere ] && echo kept; :";
    t.equal("the files afterwards", await t.run(look), "kept\n");
  }),
  reverseCase("socket-of-a-server", ["23.2"], async (t) => {
    const socketPath = `${t.dir}/s`;
    await startPerlServer(t, socketPath, 'print $peer "the server"');
    await t.rejects("a socket that a program listens on", listen(t, onSocket(socketPath)), IN_USE);
    t.bytes("who answers there", await joinData(dial(t, { socketPath, eof: true })), "the server");
  }),
  reverseCase("close-spares-a-newer-socket", ["23.6"], async (t) => {
    const path = `${t.dir}/s`;
    const older = await listen(t, onSocket(path));
    await t.run("mv s aside");
    await listen(t, onSocket(path));
    await closeListener(t, older.id);
    t.equal("what is at the path", await kindOf(t, path), "socket");
  }),
  reverseCase("not-held-by-programs", ["23.6", "3.7"], async (t) => {
    const { id, port, announced } = await listen(t, onPort(0));
    const waiting = await connected(t, { port });
    await announced();
    await spawnOwned(t, t.sh(`exec ${SLEEP}`));
    await closeListener(t, id);
    await t.rejects("a waiting connection", t.within("its end", joinData(waiting)), RESET);
    await t.rejects("a new connection", dial(t, { port }).next(), REFUSED);
  }),
  reverseCase(
    "without-a-call",
    ["23.5", "23.6"],
    async (t) => {
      const socketPath = `${t.dir}/s`;
      const first = await listen(t, onSocket(socketPath), t.connect());
      const { id } = first;
      const program = await connected(t, { socketPath });
      const host = await connected(t, { accept: await first.announced() });
      first.cut();
      await t.sleep(t.patience(100));
      await connected(t, { socketPath, ...saying("meanwhile") });
      const second = await listen(t, { ...onSocket(socketPath), id }, t.connect());
      const accept = await t.within("an announcement", second.announced());
      t.bytes("the one connection that waited", await joinData(dial(t, { accept, eof: true })), "meanwhile");
      second.cut();
      await t.sleep(t.patience(50));
      await closeListener(t, id);
      t.equal("what CloseListener left of a listener with no call", await kindOf(t, socketPath), "none");
      host.send(saying("still here"));
      t.bytes("a connection that the first call had announced", await untilEof(t, program), "still here");
    },
    ["resume"],
  ),
  {
    name: "reverse/ends-after-the-silence",
    rules: ["23.5"],
    needs: ["tunnel.reverse", "resume"],
    slow: true,
    timeoutMs: 300_000,
    async run(t) {
      const { silenceMs } = t.limits;
      if (silenceMs > 120_000) t.unsupported(`silence_ms is ${silenceMs}, and the suite waits two minutes at most`);
      const [kept, left] = [await listen(t, onPort(0)), await listen(t, onPort(0), t.connect())];
      left.cut();
      await t.sleep(silenceMs / 2);
      const waiting = await connected(t, { port: left.port });
      await t.rejects(
        "a connection that waited",
        t.within("the listener's end", joinData(waiting), silenceMs + 10_000),
      );
      await t.rejects("a new connection", dial(t, { port: left.port }).next(), REFUSED);
      await connected(t, { port: kept.port });
      await t.within("an announcement by a listener that kept its call", kept.announced());
    },
  },
  {
    name: "reverse/waits-for-room",
    rules: ["23.4"],
    needs: ["tunnel.reverse"],
    exclusive: true,
    async run(t) {
      const { port, announced } = await listen(t, onPort(0));
      const names = range(1, Math.min(t.limits.maxTunnels, 72) + 8).map(String);
      await needProgram(t, "perl");
      await t.run('perl -e "$1" "$2" "$3" > /dev/null 2>&1 &', CONNECT_MANY, String(port), String(names.length));
      const heard: string[] = [];
      for (const name of names) {
        const accept = await t.within(`announcement ${name} of ${names.length}`, announced());
        heard.push(String(await joinData(dial(t, { accept, eof: true }))));
      }
      t.equal("the connections that were served", heard.sort(), [...names].sort());
    },
  },
];
