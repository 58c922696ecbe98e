// Checks reverse tunnels: Listen opens a port or socket in the guest and announces each connection, and Dial with
// `accept` takes that connection. The cases need no program in the guest, because an ordinary Dial to the listener
// plays that part.
import { randomBytes } from "node:crypto";
import type { Case } from "../case.ts";
import { crash, repeated } from "./support/crash.ts";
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
import { KiB, MiB, range } from "./support/programs.ts";
import { startServer } from "./support/server.ts";
import { connected, dial, hasIpv6 } from "./support/tunnels.ts";
import { UNKNOWN_USER } from "./support/users.ts";

export const reverseTunnels: Case[] = [
  reverseCase("both-ways", ["23.1", "23.3"], async (t) => {
    const listener = await listen(t, onPort(0));
    t.between("the port that it took", listener.port, 1, 65535);
    const program = await connected(t, { port: listener.port });
    const host = await connected(t, { accept: await listener.announced() });
    const [up, down] = [randomBytes(MiB), randomBytes(MiB)];
    for (let at = 0; at < MiB; at += 128 * KiB) {
      host.send({ data: down.subarray(at, at + 128 * KiB) });
      program.send({ data: up.subarray(at, at + 128 * KiB) });
    }
    host.send({ eof: true });
    program.send({ eof: true });
    const [atHost, inGuest] = await Promise.all([joinData(host), joinData(program)]);
    t.bytes("what the host got", atHost, up);
    t.bytes("what the program got", inGuest, down);
  }),
  reverseCase("only-on-loopback", ["23.1"], async (t) => {
    const { port } = await listen(t, onPort(0));
    const hex = port.toString(16).toUpperCase().padStart(4, "0");
    const table = await t.run("cat /proc/net/tcp /proc/net/tcp6 2> /dev/null; :");
    const addresses = [...table.matchAll(new RegExp(`(\\w+):${hex} 0+:0000 0A`, "g"))].map(([, address]) => address);
    t.equal("its addresses", addresses, ["0100007F", ...((await hasIpv6(t)) ? [`${"0".repeat(24)}01000000`] : [])]);
  }),
  reverseCase("sent-before-it-is-taken", ["23.3"], async (t) => {
    for (const where of [onPort(0), onSocket(`${t.dir}/s`)]) {
      const { port, socketPath, announced } = await listen(t, where);
      const program = await connected(t, { port, socketPath, data: Buffer.from("early"), eof: true });
      const accept = await announced();
      t.bytes("what the host got", await joinData(dial(t, { accept, data: Buffer.from("late"), eof: true })), "early");
      t.bytes("what the program got", await joinData(program), "late");
      await t.rejects("taking it again", dial(t, { accept }).next(), "NOT_FOUND");
    }
  }),
  reverseCase("broken-call", ["23.3"], async (t) => {
    const listener = await listen(t, onPort(0));
    const program = await connected(t, { port: listener.port });
    const leaving = new AbortController();
    await connected(t, { accept: await listener.announced() }, leaving.signal);
    leaving.abort();
    await t.rejects("the program's connection", joinData(program), RESET);
  }),
  reverseCase("refusals", ["23.1", "23.3"], async (t) => {
    for (const wrong of [{}, onPort(65536), onSocket(socketPathOf(t, 108)), { ...onPort(0), id: "" }])
      await t.rejects(`the request ${JSON.stringify(wrong)}`, listen(t, wrong), "INVALID_ARGUMENT");
    await t.rejects("a user for a port", listen(t, { ...onPort(0), user: "0" }), "INVALID_ARGUMENT");
    await t.rejects("an unknown connection", dial(t, { accept: "none" }).next(), "NOT_FOUND");
    await t.rejects("accept with a port", dial(t, { accept: "none", port: 1 }).next(), "INVALID_ARGUMENT");
    await t.rejects("another listener's port", listen(t, onPort((await listen(t, onPort(0))).port)), IN_USE);
    await t.rejects("a server's port", listen(t, onPort(await startServer(t, ":"))), IN_USE);
  }),
  reverseCase("socket-file", ["23.2", "23.6"], async (t) => {
    const path = `${t.dir}/s`;
    const listener = await listen(t, onSocket(path));
    t.equal("its path", listener.socketPath, path);
    t.equal("its mode", await t.run("stat -c %a s"), "600\n");
    await t.rejects("a live socket", listen(t, onSocket(path)), IN_USE);
    await t.run('echo kept > file; ln s stale; ln -s "$1" link', `${t.dir}/stale`);
    await closeListener(t, listener.id);
    t.equal("what is there after CloseListener", await kindOf(t, "s"), "none");
    for (const name of ["file", "link"]) await t.rejects(`a ${name}`, listen(t, onSocket(`${t.dir}/${name}`)), IN_USE);
    await t.rejects("a missing folder", listen(t, onSocket(`${t.dir}/none/s`)), "NOT_FOUND");
    const again = await t.until("the stale socket's place", () =>
      listen(t, onSocket(`${t.dir}/stale`)).catch(() => undefined),
    );
    await t.run("mv file stale");
    await closeListener(t, again.id);
    t.equal("a file that has taken the socket's place", await t.run("cat stale"), "kept\n");
  }),
  reverseCase(
    "socket-of-a-user",
    ["23.2"],
    async (t) => {
      await listen(t, { ...onSocket(`${t.dir}/s`), user: UNKNOWN_USER });
      t.equal("its owner and mode", await t.run("stat -c '%u:%g %a' s"), `${UNKNOWN_USER} 600\n`);
      await t.run("mkdir -m 755 closed");
      const forbidden = listen(t, { ...onSocket(`${t.dir}/closed/s`), user: UNKNOWN_USER });
      await t.rejects("a folder that the user cannot write", forbidden, { code: "PERMISSION_DENIED", errno: "EACCES" });
    },
    ["user"],
  ),
  reverseCase("a-burst-waits", ["23.4"], async (t) => {
    const count = Math.min(80, Math.floor(Math.min(t.limits.maxTunnels / 8, t.limits.maxStreams / 2)));
    const listener = await listen(t, onPort(0));
    const names = range(1, count).map(String);
    const programs = await Promise.all(
      names.map((name) => connected(t, { port: listener.port, data: Buffer.from(name), eof: true })),
    );
    // Start reading now, because Node drops an unread answer when a backend closes a call whose request side is still
    // open.
    const answered = Promise.all(programs.map(joinData));
    const heard: string[] = [];
    for (const _ of names)
      heard.push(String(await joinData(dial(t, { accept: await listener.announced(), eof: true }))));
    t.equal("the connections that were served", heard.sort(), [...names].sort());
    await answered;
  }),
  reverseCase(
    "outlasts-its-call",
    ["23.5"],
    async (t) => {
      const first = await listen(t, onPort(0), t.connect());
      const { id, port } = first;
      await connected(t, { port, data: Buffer.from("before"), eof: true });
      const announced = await first.announced();
      first.cut();
      await connected(t, { port, data: Buffer.from("meanwhile"), eof: true });
      const second = await listen(t, { ...onPort(0), id });
      t.equal("its port", second.port, port);
      t.equal("the first announcement", await second.announced(), announced);
      t.bytes("the earlier connection", await joinData(dial(t, { accept: announced, eof: true })), "before");
      t.bytes("the later one", await joinData(dial(t, { accept: await second.announced(), eof: true })), "meanwhile");

      const third = await listen(t, { ...onPort(port), id }, t.connect());
      await t.rejects("the call that was displaced", second.announced(), "ABORTED");
      await t.rejects("its id at another address", listen(t, { ...onSocket(`${t.dir}/s`), id }), "INVALID_ARGUMENT");
      third.cut();
      await t.until("another id taking its port", () => listen(t, onPort(port)).catch(() => {}));
    },
    ["resume"],
  ),
  reverseCase("close", ["23.6"], async (t) => {
    const listener = await listen(t, onPort(0));
    const { id, port } = listener;
    const taken = await connected(t, { port });
    const host = await connected(t, { accept: await listener.announced() });
    const waiting = await connected(t, { port });
    await listener.announced();
    for (const _ of range(1, 2)) await closeListener(t, id);
    await t.rejects("its call", listener.announced(), "INVALID_STATE");
    await t.rejects("a waiting connection", joinData(waiting), RESET);
    await t.rejects("a new connection", dial(t, { port }).next(), REFUSED);
    await t.rejects("a Listen that comes late", listen(t, { ...onPort(port), id }), "INVALID_STATE");
    await listen(t, onPort(port));
    host.send({ data: Buffer.from("still here"), eof: true });
    taken.send({ eof: true });
    t.bytes("a connection that was taken", await joinData(taken), "still here");
  }),
  {
    ...reverseCase(
      "outlives-the-serving-process",
      ["23.7"],
      async (t) => {
        const [onTcp, onUnix] = [await listen(t, onPort(0)), await listen(t, onSocket(`${t.dir}/s`))];
        await crash(t);
        const { id, port } = onTcp;
        await repeated(t, () => connected(t, { port, data: Buffer.from("meanwhile"), eof: true }));
        const again = await listen(t, { ...onPort(port), id });
        t.bytes("a connection", await joinData(dial(t, { accept: await again.announced(), eof: true })), "meanwhile");
        await closeListener(t, onUnix.id);
        t.equal("what is left of the socket", await kindOf(t, "s"), "none");
      },
      ["outlive"],
    ),
    exclusive: true,
    timeoutMs: 60_000,
  },
];
