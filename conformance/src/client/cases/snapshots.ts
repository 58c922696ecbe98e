// Checks what a client tells a backend so that the backend can detect a restored snapshot: the history of its earlier
// connections, the tail of the output that it has received, and the instance id that it expects.
import { randomUUID } from "node:crypto";
import { fromBinary } from "@bufbuild/protobuf";
import {
  AttachRequestSchema,
  fnv1a,
  GreetingSchema,
  type StreamRequest,
  StreamRequestSchema,
} from "@guestwire/protocol";
import { seq } from "../../cases/support/programs.ts";
import { encode, frame, GREETING } from "../../frames/bytes.ts";
import type { RawConnection } from "../../frames/connection.ts";
import type { ClientCase, ClientContext } from "../context.ts";
import type { Driver } from "../driver.ts";
import type { CallProxy, ProxiedCall } from "../proxy/index.ts";

const handle = "child";
const UNTIL_GO = "until [ -e go ]; do sleep 0.1; done";
const IN_FRAMES: ClientCase["needs"] = ["wire.frames", "snapshots"];
const DAY_MS = 86_400_000;

export const snapshotCases: ClientCase[] = [
  {
    name: "client/snapshots/tells-of-earlier-connections",
    rules: ["22.8"],
    needs: IN_FRAMES,
    async run(t) {
      const guest = await namingProxy(t);
      await guest.client.call("exec", t.job("true"));
      const answered = guest.calls.find(({ method }) => method === "Exec")?.frames?.number as number;
      // Nothing is answered on the second connection, so the third connection's history must list both earlier ones.
      guest.dropsCallsOn = 1;
      const told = await toldAfterCut(t, guest, 2);
      t.like("the history on the third connection", told, { instanceId: guest.instanceId, names: ["0", "1"] });
      t.between("the call that had arrived on the first", told.arrivedCalls[0] as number, answered, guest.calls.length);
      t.equal("the call that had arrived on the second", told.arrivedCalls[1], 0);
      await guest.client.call("exec", t.job("true"));
      t.equal("the history once a call has been answered", guest.calls.at(-1)?.frames?.history, undefined);
      t.like("the history on the fourth connection", await toldAfterCut(t, guest, 3), { names: ["2"] });
    },
  },
  {
    name: "client/snapshots/the-same-snapshot-twice",
    rules: ["22.8"],
    needs: IN_FRAMES,
    async run(t) {
      const guest = await namingProxy(t);
      const [inTheSnapshot, renewed] = [guest.instanceId, randomUUID()];
      guest.beforeForward = () => {
        if (guest.proxy.framed.length === 1) return;
        guest.proxy.framed[1]?.send(frame(GREETING, 0, encode(GreetingSchema, { instanceId: renewed })));
        guest.beforeForward = undefined;
      };
      await toldAfterCut(t, guest, 1);
      guest.instanceId = renewed;
      t.like("the history under the new id", await toldAfterCut(t, guest, 2), { instanceId: renewed, names: ["1"] });
      guest.instanceId = inTheSnapshot;
      const wanted = { instanceId: inTheSnapshot, names: ["0", "1"] };
      t.like("the history under the old id", await toldAfterCut(t, guest, 3), wanted);
    },
  },
  {
    name: "client/snapshots/pings-while-it-waits",
    rules: ["22.8", "22.9"],
    needs: IN_FRAMES,
    async run(t) {
      const guest = await namingProxy(t, { silenceMs: DAY_MS });
      const connection = guest.proxy.framed[0] as RawConnection;
      const exec = guest.client.call("exec", t.job(`echo > started; ${UNTIL_GO}; echo done`));
      await t.written("started");
      const earlier = connection.pings;
      await t.until("a PING", () => connection.pings > earlier);
      await t.within("a PONG, which shows that ours has been read", connection.ping());
      const waiting = guest.calls.find(({ method }) => method === "Exec")?.frames?.number;
      t.like("the history", await toldAfterCut(t, guest, 1), { arrivedCalls: [waiting] });
      await t.run(": > go");
      t.digest("stdout", (await exec).stdout, "done\n");
    },
  },
  {
    name: "client/snapshots/says-that-it-resumes",
    rules: ["22.5"],
    needs: ["snapshots"],
    async run(t) {
      const proxy = await t.proxy();
      const requests: StreamRequest[] = [];
      proxy.onCall = async (call) => {
        const message = await call.firstMessage();
        const attached = call.method === "Attach" ? fromBinary(AttachRequestSchema, message).kind : undefined;
        if (attached?.case === "open") requests.push(attached.value);
        if (call.method === "Stream") requests.push(fromBinary(StreamRequestSchema, message));
        return call.forward();
      };
      const client = await t.client({ target: proxy.target });
      await client.call("spawn", { handle, ...t.job(`seq 2000; sleep 0.1; echo one; ${UNTIL_GO}; echo two`) });
      await t.readUntil(client, handle, "one\n");
      proxy.cut();
      await t.run(": > go");
      await t.readUntil(client, handle, "two\n");
      const tail = Buffer.from(`${seq(2000)}one\n`).subarray(-4096);
      t.like("the request of each stream", requests, [
        { resumes: false, receivedTail: undefined },
        { resumes: true, receivedTail: { bytes: tail.length, fnv1a: fnv1a([tail]) } },
      ]);
    },
  },
  {
    name: "client/snapshots/a-wait-names-its-instance",
    rules: ["4.6"],
    needs: ["snapshots", "restored", "records"],
    exclusive: true,
    async run(t) {
      const proxy = await t.proxy();
      const client = await t.client({ target: proxy.target });
      let sent = false;
      proxy.onCall = (call) => {
        if (call.method !== "Wait" || sent) return call.forward();
        sent = true;
        return undefined;
      };
      const waiting = client.call("wait", { id: t.id() });
      await t.until("the Wait", () => sent);
      await t.system.restored({});
      proxy.cut();
      await t.rejects("the wait for an id that the backend does not know", waiting, "INTERRUPTED");
    },
  },
  {
    name: "client/snapshots/a-chosen-id-names-its-first-instance",
    rules: ["22.10"],
    needs: ["snapshots", "restored"],
    exclusive: true,
    async run(t) {
      const proxy = await t.proxy();
      const client = await t.client({ target: proxy.target });
      const job = t.job(": > ran");
      // The backend never sees this start, which is the same as having forgotten it in a restore.
      let sent = false;
      proxy.onCall = (call) => {
        if (call.method !== "Exec") return call.forward();
        sent = true;
        return undefined;
      };
      const lost = client.call("exec", job);
      await t.until("the start", () => sent);
      await t.system.restored({});
      proxy.onCall = (call) => call.forward();
      proxy.cut();
      await t.rejects("the exec", lost, "INTERRUPTED");
      t.digest("another exec", (await client.call("exec", t.job("echo on"))).stdout, "on\n");
      await t.rejects("the first exec again", client.call("exec", job), "INTERRUPTED");
      t.equal("the folder", await t.run("ls"), "");
    },
  },
];

/** A client behind a proxy that names its connections "0", "1" and so on. */
interface Guest {
  client: Driver;
  proxy: CallProxy;
  /** What the next Greeting says. */
  instanceId: string;
  calls: (ProxiedCall & { connection: number })[];
  /** The connection that is cut at its first call. */
  dropsCallsOn?: number;
  beforeForward?: () => void;
}

async function namingProxy(t: ClientContext, fields: { silenceMs?: number } = {}): Promise<Guest> {
  const state: Omit<Guest, "client" | "proxy"> = { instanceId: randomUUID(), calls: [] };
  const proxy = await t.proxy({ instanceId: () => state.instanceId });
  proxy.onCall = (call) => {
    const connection = proxy.framed.length - 1;
    state.calls.push({ ...call, connection });
    if (connection === state.dropsCallsOn) return proxy.cut();
    state.beforeForward?.();
    return call.forward();
  };
  const client = await t.client({ target: proxy.target, ...fields });
  if (proxy.framed.length === 0) t.unsupported("the client does not offer frames");
  return Object.assign(state, { client, proxy });
}

interface Told {
  instanceId: string | undefined;
  names: string[];
  arrivedCalls: number[];
}

/** Cuts the connection, has the client run a command, and gives the history of the first call on `connection`. */
async function toldAfterCut(t: ClientContext, guest: Guest, connection: number): Promise<Told> {
  guest.proxy.cut();
  await guest.client.call("exec", t.job("true"));
  const history = guest.calls.find((call) => call.connection === connection)?.frames?.history;
  const known = history?.connections ?? [];
  return {
    instanceId: history?.instanceId,
    names: known.map(({ name }) => Buffer.from(name).toString()),
    arrivedCalls: known.map(({ arrivedCall }) => arrivedCall),
  };
}
