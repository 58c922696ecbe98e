// Checks how a Watch call's id and cursor select a watch, and that separate watches and readers do not affect each
// other. A cursor that the backend cannot honour must give an OVERFLOW event, never silence.
import { randomUUID } from "node:crypto";
import type { Case } from "../case.ts";
import { meanwhile } from "./support/programs.ts";
import { lineOf, OVERFLOW, Watcher, watchCase, watchesOf, whenThereIsRoom } from "./support/watch.ts";

export const watchCursors: Case[] = [
  watchCase("waits-its-time", ["25.1", "25.7"], async (t) => {
    const watcher = await Watcher.start(t);
    t.equal("no time to wait", await t.within("the answer", watcher.next(0)), []);
    const [waitMs, began] = [150, performance.now()];
    t.equal("a wait with no change", await watcher.next(waitMs), []);
    // The two clocks may differ a little.
    t.between("the time until the answer", performance.now() - began, waitMs * 0.9, Infinity);
    t.equal("a change after those", await watcher.after("mkdir a"), ["created a/"]);
  }),
  watchCase("a-call-that-was-given-up", ["25.7", "25.1"], async (t) => {
    const watcher = await Watcher.start(t);
    const request = { ...watcher.request, cursor: watcher.cursor };
    const leaving = new AbortController();
    meanwhile(watchesOf(t).watch(request, { signal: leaving.signal }));
    const waiting = [1, 2].map(() => meanwhile(watchesOf(t).watch(request)));
    await t.system.info({});
    leaving.abort();
    await t.run("mkdir a");
    for (const answer of waiting)
      t.equal("a call that stayed", (await t.within("its answer", answer)).events.map(lineOf), ["created a/"]);
  }),
  watchCase(
    "outlasts-its-connection",
    ["25.7"],
    async (t) => {
      const request = { path: t.dir, id: randomUUID() };
      t.defer(() => watchesOf(t).unwatch(request));
      const connection = t.connect();
      const { cursor } = await whenThereIsRoom(t, () => watchesOf(t, connection).watch(request));
      await connection.close();
      await t.run("mkdir a");
      const { events } = await watchesOf(t).watch({ ...request, cursor });
      t.equal("the events, on another connection", events.map(lineOf), ["created a/"]);
    },
    ["resume"],
  ),
  watchCase("a-repeated-first-call", ["25.1", "25.10"], async (t) => {
    await t.run("mkdir other");
    const watcher = await Watcher.start(t);
    const { request } = watcher;
    await t.run("mkdir a");
    t.like("the repeat", await watchesOf(t).watch(request), { events: [] });
    for (const fields of [{ path: `${t.dir}/other` }, { excludes: ["x"] }])
      await t.rejects(`its id with ${JSON.stringify(fields)}`, watchesOf(t).watch({ ...request, ...fields }), {
        code: "ALREADY_EXISTS",
      });
    t.equal("the first cursor", await watcher.after(":"), ["created a/"]);
  }),
  watchCase("two-on-one-folder", ["25.1", "25.10"], async (t) => {
    await t.run("mkdir sub");
    // Neither watch has an id. If they share an inotify instance, Linux gives both the same watch descriptor, and
    // ending one ends both.
    const request = { id: "", recursive: true };
    const [ended, staying] = [await Watcher.start(t, request), await Watcher.start(t, request)];
    t.equal("the first watch", await ended.after("mkdir sub/a"), ["created sub/a/"]);
    await watchesOf(t).unwatch({ cursor: ended.cursor });
    await t.run("mkdir sub/b");
    const lines = (await staying.until("created sub/b/")).filter((line) => !/^created [\w-]{36}\/$/.test(line));
    t.equal("the second, after the first has ended", lines, ["created sub/a/", "created sub/b/"]);
  }),
  watchCase("a-cursor-with-other-options", ["25.8"], async (t) => {
    const watcher = await Watcher.start(t);
    for (const fields of [{ recursive: true }, { excludes: ["x"] }]) {
      const request = { ...watcher.request, ...fields, cursor: watcher.cursor, waitMs: 0 };
      const { events, cursor } = await whenThereIsRoom(t, () => watchesOf(t).watch(request));
      t.defer(() => watchesOf(t).unwatch({ cursor }));
      t.equal(`the answer to ${JSON.stringify(fields)}`, events.map(lineOf), OVERFLOW);
      await watchesOf(t).unwatch({ cursor });
    }
    t.equal("the first watch", await watcher.after("mkdir x"), ["created x/"]);
  }),
  watchCase("ended-by-id-or-cursor", ["25.10", "25.8"], async (t) => {
    for (const field of ["id", "cursor"] as const) {
      const watcher = await Watcher.start(t);
      const handles = { id: watcher.request.id, cursor: watcher.cursor };
      await watcher.after(":");
      await watchesOf(t).unwatch({ [field]: handles[field] });
      await t.run(`mkdir missed-${field}`);
      t.equal(`the answer after an Unwatch by ${field}`, await watcher.next(), OVERFLOW);
      t.equal("a later change", await watcher.after(`mkdir ${field}`), [`created ${field}/`]);
    }
  }),
  watchCase("an-id-that-is-used-again", ["25.8"], async (t) => {
    const old = await Watcher.start(t);
    await watchesOf(t).unwatch({ id: old.request.id });
    await t.run("mkdir missed");
    await (await Watcher.start(t, old.request)).after("mkdir seen");
    t.equal("a cursor of the watch that had the id before", (await old.next()).slice(0, 1), OVERFLOW);
  }),
];
