// Checks a client's file watches: events, resuming after cuts, overflows, closing, and forged events.
import { fromBinary } from "@bufbuild/protobuf";
import { type FileEventType, WatchRequestSchema, WatchResponseSchema } from "@guestwire/protocol";
import { lineOf, watchesOf } from "../../cases/support/watch.ts";
import type { ClientCase, ClientContext } from "../context.ts";
import type { Driver } from "../driver.ts";
import { forwardEdited } from "../forging.ts";

const NEWER: number = 99;
const needs: ClientCase["needs"] = ["files.watch"];

interface Event {
  type: string;
  path: string;
  isDirectory: boolean;
  cursor: string;
}

export const watchCases: ClientCase[] = [
  {
    name: "client/watch/tour",
    rules: ["25.1", "25.11"],
    needs,
    async run(t) {
      const client = await t.client();
      await t.rejects("a missing path", client.open("w", "files.watch", [`${t.dir}/no`]), "NOT_FOUND");
      const options = { recursive: true, exclude: ["*.log"] };
      await client.open("w", "files.watch", [t.dir], options);
      await t.run(": > a.log; mkdir -p é/b");
      const first = await expectNext(t, client, { type: "created", path: "é", isDirectory: true });
      t.equal("the watch's cursor", await client.invoke("w.cursor"), first.cursor);
      await expectNext(t, client, { type: "created", path: "é/b" });
      await t.run("ln -s nowhere é/link");
      await expectNext(t, client, { type: "created", path: "é/link", isDirectory: false });
      await t.run("rm é/link");
      await expectNext(t, client, { type: "removed", path: "é/link" });

      await client.open("resumed", "files.watch", [t.dir], { ...options, cursor: first.cursor });
      t.like("the first event after a cursor", await client.next("resumed"), { type: "created", path: "é/b" });
    },
  },
  {
    name: "client/watch/through-cuts",
    rules: ["25.7", "25.11"],
    needs,
    async run(t) {
      const proxy = await t.proxy();
      const ids = new Set<string>();
      let calls = 0;
      // Every other answer is lost, the first included.
      proxy.onCall = async (call) => {
        if (call.method !== "Watch") return call.forward();
        const { id, cursor } = fromBinary(WatchRequestSchema, await call.firstMessage());
        if (cursor === "") ids.add(id);
        if (calls++ % 2 === 1) return call.forward();
        await call.forwardAndDropReply();
        proxy.cut();
      };
      const client = await t.client({ target: proxy.target });
      await client.open("w", "files.watch", [t.dir]);
      t.ok("the first call was repeated under one id", ids.size === 1 && !ids.has(""), [...ids]);
      for (const names of [["a", "b"], ["c"]]) {
        await t.run('mkdir "$@"', ...names);
        for (const path of names) await expectNext(t, client, { type: "created", path });
      }
    },
  },
  {
    name: "client/watch/overflow",
    rules: ["25.8", "25.11"],
    needs,
    async run(t) {
      const client = await t.client();
      await client.open("w", "files.watch", [t.dir]);
      await watchesOf(t).unwatch({ cursor: await client.invoke<string>("w.cursor") });
      // A client that reads ahead may have had a call ended by the Unwatch with no event. It must still report the
      // overflow.
      await expectNext(t, client, { type: "overflow", path: "." });
      await t.run("mkdir a");
      await expectNext(t, client, { type: "created", path: "a" });
    },
  },
  ...(["w.close", "close", "dispose"] as const).map(
    (ending): ClientCase => ({
      name: `client/watch/ended-by-${ending === "w.close" ? "its-close" : `the-client-s-${ending}`}`,
      rules: ["25.11"],
      needs,
      async run(t) {
        const proxy = await t.proxy();
        let calls = 0;
        proxy.onCall = (call) => {
          if (call.method === "Watch") calls++;
          return call.forward();
        };
        const client = await t.client({ target: proxy.target });
        await client.open("w", "files.watch", [t.dir]);
        const cursor = await client.invoke<string>("w.cursor");
        const waiting = client.next("w");
        await t.until("a call that waits", () => calls > 1);
        await (ending === "w.close" ? client.invoke(ending) : client.call(ending, {}));
        t.equal("the item that was awaited", await waiting, undefined);
        const { events } = await watchesOf(t).watch({ path: t.dir, cursor, waitMs: 0 });
        await watchesOf(t).unwatch({ cursor });
        t.equal("what the backend says of its cursor", events.map(lineOf), ["overflow ./"]);
      },
    }),
  ),
  {
    name: "client/watch/forged-events",
    rules: ["1.10", "25.11"],
    needs,
    async run(t) {
      const proxy = await t.proxy();
      let forged: object = { type: NEWER as FileEventType };
      proxy.onCall = (call) =>
        call.method === "Watch"
          ? forwardEdited(call, WatchResponseSchema, ({ events }) => {
              for (const event of events) Object.assign(event, forged);
            })
          : call.forward();
      const client = await t.client({ target: proxy.target });
      await client.open("w", "files.watch", [t.dir]);
      await t.run("mkdir a");
      await expectNext(t, client, { type: "overflow", path: "a" });
      await client.invoke("w.close");
      const paths = [{ path: "a/../../x" }, { path: "/etc/passwd" }, { pathBytes: Buffer.from("../\xff", "latin1") }];
      for (const [index, fields] of paths.entries()) {
        forged = fields;
        await client.open(`w${index}`, "files.watch", [t.dir]);
        await t.run(`mkdir ${index}`);
        await t.rejects("a path that leads out", client.next(`w${index}`), "PROTOCOL_ERROR");
      }
    },
  },
];

async function expectNext(t: ClientContext, client: Driver, wanted: Partial<Event>): Promise<Event> {
  const event = await t.within("an event", client.next<Event>("w"));
  t.like("the next event", event, wanted);
  return event as Event;
}
